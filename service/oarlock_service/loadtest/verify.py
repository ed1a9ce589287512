"""Whether an answer given under load is the one that the same request gets alone."""

import random
from typing import Any

import numpy as np
from numpy.typing import NDArray

from oarlock_service.loadtest.clients.base import Client, ServerAnswer
from oarlock_service.loadtest.queries import Query
from oarlock_service.loadtest.result import Verification
from oarlock_service.loadtest.text import plain

KEPT = 20
TOLERANCE = 1e-4  # of an output's largest value: a server that batches may round differently


class Verifier:
    def __init__(self, seed: int) -> None:
        self._rng = random.Random(seed)
        self._kept: list[tuple[Query, ServerAnswer]] = []
        self._offered = 0

    def offer(self, query: Query, answer: ServerAnswer) -> None:
        """Every answer of the test has the same chance to be among the few that are kept."""
        self._offered += 1
        if len(self._kept) < KEPT:
            self._kept.append((query, answer))
        elif (slot := self._rng.randrange(self._offered)) < KEPT:
            self._kept[slot] = query, answer

    async def verify(self, client: Client) -> Verification:
        checked, differences, failures = 0, [], []
        for query, under_load in self._kept:
            alone = await client.send(query)
            if alone.failure:
                failures.append(str(alone.failure))
                if alone.failure.kind == "no answer":  # each further one could take a whole --timeout
                    break
                continue
            try:
                found = difference(client.outputs(under_load), client.outputs(alone))
            except ValueError:
                found = "the answer is not an inference response"
            checked += 1
            if found:
                differences.append(plain(f"{' '.join(str(list(shape)) for shape in query.shapes)}: {found}"))
        return Verification(checked=checked, differences=differences, failures=failures)


def difference(got: dict[str, NDArray[Any]], wanted: dict[str, NDArray[Any]]) -> str | None:
    """Between the outputs under load and those alone."""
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
