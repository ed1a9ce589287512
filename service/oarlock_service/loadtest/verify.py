"""Whether an answer given under load is the one that the same request gets alone."""

import json
import random
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oarlock_service.loadtest.bodies import DTYPES, Request
from oarlock_service.loadtest.client import Client, Reply, explain, plain
from oarlock_service.loadtest.result import Verification

KEPT = 20
TOLERANCE = 1e-4  # of an output's largest value: a server that batches may round differently


class Verifier:
    def __init__(self, seed: int) -> None:
        self._rng = random.Random(seed)
        self._kept: list[tuple[Request, Reply]] = []
        self._offered = 0

    def offer(self, request: Request, reply: Reply) -> None:
        """Every answer of the test has the same chance to be among the few that are kept."""
        self._offered += 1
        if len(self._kept) < KEPT:
            self._kept.append((request, reply))
        elif (slot := self._rng.randrange(self._offered)) < KEPT:
            self._kept[slot] = request, reply

    async def verify(self, client: Client) -> Verification:
        differences = []
        for request, under_load in self._kept:
            if found := difference(under_load, await client.send(request)):
                differences.append(plain(f"{' '.join(str(list(shape)) for shape in request.shapes)}: {found}"))
        return Verification(checked=len(self._kept), differences=differences)


def difference(under_load: Reply, alone: Reply) -> str | None:
    if alone.failure:
        return f"sent alone, it failed with {explain(alone)}"
    try:
        got, wanted = _outputs(under_load), _outputs(alone)
    except (ValueError, KeyError, TypeError, AttributeError):
        return "the answer is not an inference response"
    if got.keys() != wanted.keys():
        return f"outputs {list(got)} under load, {list(wanted)} alone"
    for name, want in wanted.items():
        if got[name].shape != want.shape:
            return f"{name} has the shape {list(got[name].shape)} under load, {list(want.shape)} alone"
        if wrong := np.count_nonzero(~_same(got[name], want)):
            return f"{wrong} of {want.size} values of {name} differ"
    return None


def _same(got: NDArray[Any], want: NDArray[Any]) -> Any:
    if got.dtype.kind == want.dtype.kind == "f":
        scale = np.abs(want[np.isfinite(want)]).max(initial=0)
        return np.isclose(got, want, rtol=0, atol=TOLERANCE * scale, equal_nan=True)
    return np.equal(got.astype(object), want.astype(object))


def _outputs(reply: Reply) -> dict[str, NDArray[Any]]:
    offset = int(reply.json_length or len(reply.body))
    answer = json.loads(reply.body[:offset])  # unlike orjson, it reads the NaN that servers send
    if "results" in answer:  # the image route
        return {"results": np.array(answer["results"], object)}
    outputs = {}
    for output in answer["outputs"]:
        dtype = DTYPES.get(output["datatype"])
        if (size := (output.get("parameters") or {}).get("binary_data_size")) is None:
            values = np.array(output["data"], object if dtype is None else dtype)
        else:
            values = np.frombuffer(reply.body[offset : offset + size], np.uint8 if dtype is None else dtype)
            offset += size
        outputs[output["name"]] = values if dtype is None else values.reshape(output["shape"])
    return outputs
