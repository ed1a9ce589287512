"""KServe's Python server around Paddle Inference, on loopback. It runs in KServe's own environment:

    make .venv-kserve/installed-paddle
    .venv-kserve/bin/python -m benchmarks.serving.kserve_peer FOLDER plain|onednn THREADS PORT

`plain` leaves Paddle's settings at their defaults, as KServe's Paddle runtime does. `onednn` has those of the engine
benchmark. The model is named after its folder.
"""

import logging
import sys
from pathlib import Path

from benchmarks.harness.worker import load_paddle

folder, setup, threads, port = sys.argv[1:]
del sys.argv[1:]  # KServe parses the command line when it is imported

import kserve  # noqa: E402
import uvicorn  # noqa: E402
from kserve.utils.utils import get_predict_response  # noqa: E402


class PaddleModel(kserve.Model):
    def __init__(self) -> None:
        super().__init__(Path(folder).name)
        tuned = setup == "onednn"
        self.run = load_paddle(Path(folder), int(threads) if tuned else 1, onednn=tuned)
        self.ready = True

    def predict(self, payload: kserve.InferRequest, headers: dict[str, str] | None = None) -> kserve.InferResponse:
        outputs = self.run({tensor.name: tensor.as_numpy() for tensor in payload.inputs})
        return get_predict_response(payload, outputs[0], self.name)


class LoopbackConfig(uvicorn.Config):
    """KServe has no option for the address, and would listen on all."""

    def __init__(self, *arguments: object, **options: object) -> None:
        super().__init__(*arguments, **{**options, "host": "127.0.0.1"})


logging.disable(logging.INFO)  # it would log three lines a request, which Oarlock does not
uvicorn.Config = LoopbackConfig
kserve.ModelServer(http_port=int(port), enable_grpc=False, enable_latency_logging=False).start([PaddleModel()])
