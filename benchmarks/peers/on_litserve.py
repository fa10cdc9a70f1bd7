"""python -m benchmarks.peers.on_litserve PORT WORKERS"""

import sys
from typing import Any

import litserve
from fastapi import UploadFile

from benchmarks.peers.classifier import Classifier


class Classify(litserve.LitAPI):  # type: ignore[misc]
    def setup(self, device: str) -> None:
        self.classifier = Classifier()

    def decode_request(self, request: dict[str, UploadFile]) -> bytes:
        return request["file"].file.read()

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
