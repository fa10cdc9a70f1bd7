"""PEER_WORKERS=2 bentoml serve benchmarks.peers.on_bentoml:Classify"""

import os
from pathlib import Path
from typing import Any

import bentoml

from benchmarks.peers.classifier import Classifier


@bentoml.service(
    workers=int(os.environ["PEER_WORKERS"]),
    traffic={"timeout": 600},
    logging={"access": {"enabled": False}},
    metrics={"enabled": False},
)
class Classify:
    def __init__(self) -> None:
        self.classifier = Classifier()

    @bentoml.api  # type: ignore[untyped-decorator]
    def classify(self, file: Path) -> dict[str, Any]:
        return self.classifier(file.read_bytes())
