"""Reads the recorded cases, and holds any backend to them."""

import io
import json
import tarfile
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
import pytest


@dataclass(frozen=True)
class Recording:
    """`name` is family-case-version, as in `indexing-gather-paddle3`."""

    name: str
    files: dict[str, bytes] = field(repr=False)

    def write_model(self, folder: Path) -> Path:
        folder.mkdir(parents=True, exist_ok=True)
        for path, data in self.files.items():
            if path.startswith("model/"):
                (folder / path.removeprefix("model/")).write_bytes(data)
        return folder

    def runs(self):
        """The inputs by name and Paddle's outputs in order, for each run."""
        for path, data in self.files.items():
            if path.endswith(".npz"):
                arrays = np.load(io.BytesIO(data))
                inputs = {key.removeprefix("in:"): arrays[key] for key in arrays if key.startswith("in:")}
                yield inputs, [arrays[f"out:{index}"] for index in range(len(arrays) - len(inputs))]

    def check(self, backend, folder: Path, tolerance: float = 0) -> None:
        """Load the model from an empty folder and compare every run. `tolerance` may loosen the case's own."""
        from oarlock.loading import load_executor

        tolerance = max(tolerance, json.loads(self.files["case.json"])["tolerance"])
        executor = load_executor(self.write_model(folder), backend)
        try:
            for run, (inputs, expected) in enumerate(self.runs()):
                outputs = executor.execute(executor.prepare(inputs)).outputs
                tensors = [tensor for name, tensor in outputs.items() if not name.endswith(".lod")]
                for index, (ours, paddles) in enumerate(zip(tensors, expected, strict=True)):
                    assert_agrees(ours, paddles, tolerance, f"{self.name}, run {run}, output {index}")
        finally:
            executor.close()


@cache
def recordings() -> dict[str, Recording]:
    found: dict[str, Recording] = {}
    for path in sorted((Path(__file__).parent / "recorded").glob("*.tar.xz")):
        family, version = path.name.split(".")[:2]
        with tarfile.open(path) as archive:
            for member in archive:
                case, _, inner = member.name.partition("/")
                name = f"{family}-{case}-{version}"
                found.setdefault(name, Recording(name, {})).files[inner] = archive.extractfile(member).read()
    return found


def every_recording():
    """A decorator that runs a test once for each `recording`."""
    return pytest.mark.parametrize("recording", recordings().values(), ids=recordings())


def assert_agrees(ours, paddles, tolerance, where):
    assert (ours.dtype, ours.shape) == (paddles.dtype, paddles.shape), where
    if paddles.dtype.kind == "f":
        np.testing.assert_allclose(ours, paddles, rtol=tolerance, atol=tolerance, err_msg=where)
    else:
        np.testing.assert_array_equal(ours, paddles, err_msg=where)
