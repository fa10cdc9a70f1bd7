"""python -m benchmarks.peers.on_folder FOLDER WORKERS: the script one would write for a folder."""

import functools
import json
import multiprocessing
import sys
from pathlib import Path

from benchmarks.peers.classifier import Classifier

classifier = functools.cache(Classifier)


def classify(path: Path) -> str:
    return json.dumps(classifier()(path.read_bytes()))


if __name__ == "__main__":
    with multiprocessing.Pool(int(sys.argv[2])) as pool:
        for line in pool.imap(classify, sorted(Path(sys.argv[1]).iterdir()), chunksize=8):
            print(line)
