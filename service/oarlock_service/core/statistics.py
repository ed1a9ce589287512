"""The running totals of Triton's statistics extension, for one version of a model."""

import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

_REQUEST_STAGES = {"queue": "queue", "compute_input": "decode", "compute_infer": "compute", "compute_output": "encode"}


@dataclass
class _Total:
    count: int = 0
    ns: int = 0

    def add(self, seconds: float) -> None:
        self.count += 1
        self.ns += round(seconds * 1e9)


class Statistics:
    """Used on the event loop only."""

    def __init__(self) -> None:
        self._last_inference = 0
        self._rows = 0
        self._requests = {name: _Total() for name in ("success", "fail", *_REQUEST_STAGES, "cache_hit", "cache_miss")}
        self._runs: defaultdict[int, tuple[_Total, _Total]] = defaultdict(lambda: (_Total(), _Total()))

    def add_request(self, succeeded: bool, seconds: float, stages: Mapping[str, float]) -> None:
        self._last_inference = round(time.time() * 1000)
        self._requests["success" if succeeded else "fail"].add(seconds)
        if succeeded:
            for name, stage in _REQUEST_STAGES.items():
                self._requests[name].add(stages.get(stage, 0))

    def add_run(self, batch_size: int, transfer_seconds: float, compute_seconds: float) -> None:
        self._rows += batch_size
        transfer, compute = self._runs[batch_size]
        transfer.add(transfer_seconds)
        compute.add(compute_seconds)

    def as_json(self) -> dict[str, Any]:
        return {
            "last_inference": self._last_inference,
            "inference_count": self._rows,
            "execution_count": sum(compute.count for _, compute in self._runs.values()),
            "inference_stats": {name: asdict(total) for name, total in self._requests.items()},
            "batch_stats": [
                {
                    "batch_size": size,
                    "compute_input": asdict(transfer),
                    "compute_infer": asdict(compute),
                    "compute_output": asdict(_Total(compute.count)),
                }
                for size, (transfer, compute) in sorted(self._runs.items())
            ],
            "response_stats": {},
            "memory_usage": [],
        }
