"""python -m benchmarks.peers.on_litserve PORT WORKERS"""

import os
import sys
from collections.abc import Callable
from typing import Any

import litserve
from fastapi import Request
from starlette.formparsers import MultiPartParser

from benchmarks.peers.classifier import Classifier

# An upload that has spilled to disk cannot be sent to a worker.
MultiPartParser.spool_max_size = 2**30


class Classify(litserve.LitAPI):  # type: ignore[misc]
    def setup(self, device: str) -> None:
        self.classifier: Callable[[bytes], dict[str, Any]]
        if os.environ["PEER_RUNTIME"] == "transformers":
            from benchmarks.peers.with_transformers import PipelineClassifier

            self.classifier = PipelineClassifier()
        else:
            self.classifier = Classifier()

    def decode_request(self, request: Request) -> Any:
        return request["file"].file.read()  # LitServe passes the parsed form

    def predict(self, data: bytes) -> dict[str, Any]:
        return self.classifier(data)


if __name__ == "__main__":
    port, workers = map(int, sys.argv[1:])
    server = litserve.LitServer(
        Classify(api_path="/classify"),
        accelerator="cpu",
        workers_per_device=workers,
        timeout=False,
        fast_queue=True,
        healthcheck_path="/readyz",
    )
    server.run("127.0.0.1", port, log_level="warning", generate_client_file=False)
