"""The three kinds of workload: ranges of shapes, a file of shapes, and a folder of pictures."""

import itertools
import math
import random
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from PIL import Image

from oarlock_service.loadtest.bodies import Request, TensorEncoder, picture_request
from oarlock_service.loadtest.errors import LoadTestError
from oarlock_service.loadtest.shapes import (
    Input,
    Shape,
    largest,
    parse_line,
    parse_shapes,
    read_shapes,
    signature_for,
)

DEFAULT_REQUESTS = 500
# Wide ranges would hardly ever give a shape twice, and a first request can only be judged against repeats.
REPEAT_SHARE = 0.25
RECENT = 8  # requests; so few that a server which caches the last shapes still holds them
PICTURE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}

T = TypeVar("T")


@dataclass(frozen=True)
class Workload:
    description: str
    requests: Iterator[Request]  # endless
    largest: Request  # for the warm-up: after it, a server has no good reason to need more memory
    default_count: int = DEFAULT_REQUESTS
    pictures: bool = False


def from_ranges(texts: Sequence[str], inputs: Sequence[Input], binary: bool, seed: int) -> Workload:
    given = parse_shapes(texts)
    signature = signature_for(inputs, given)
    given = signature.check(given)
    encoder, rng = TensorEncoder(signature, binary, seed), random.Random(seed)

    def draw() -> dict[str, Shape]:
        # Inputs with the same ranges, such as an encoder's token ids and mask, are meant to have the same shape.
        drawn = {axes: tuple(map(rng.choice, axes)) for axes in given.values()}
        return {name: drawn[axes] for name, axes in given.items()}

    requests = map(encoder.encode, _with_repeats(draw, rng))
    return Workload(" ".join(texts) or "the shapes in the metadata", requests, encoder.encode(largest(given)))


def from_file(path: Path, inputs: Sequence[Input], binary: bool, seed: int) -> Workload:
    lines = read_shapes(path)
    signature = None

    def shapes_of(line: str) -> dict[str, Shape]:
        nonlocal signature
        given = parse_line(line)
        if any(len(axis) > 1 for axes in given.values() for axis in axes):
            raise LoadTestError("a file holds plain sizes; ranges go in --shape")
        signature = signature or signature_for(inputs, given)
        return largest(signature.check(given))

    most, biggest = 0, {}
    for number, line in lines.items():
        try:
            shapes = shapes_of(line)
        except LoadTestError as error:
            raise LoadTestError(f"{path}, line {number}: {error}") from None
        if (elements := sum(map(math.prod, shapes.values()))) > most:
            most, biggest = elements, shapes
    assert signature
    encoder = TensorEncoder(signature, binary, seed)
    requests = (encoder.encode(shapes_of(line)) for line in itertools.cycle(lines.values()))
    return Workload(f"{len(lines)} shapes from {path.name}", requests, encoder.encode(biggest), len(lines))


def from_pictures(folder: Path, seed: int) -> Workload:
    visible = (path for path in folder.rglob("*") if not any(part[0] == "." for part in path.relative_to(folder).parts))
    paths = sorted(path for path in visible if path.suffix.lower() in PICTURE_SUFFIXES and path.is_file())
    if not paths:
        raise LoadTestError(f"{folder} holds no pictures ({', '.join(sorted(PICTURE_SUFFIXES))})")
    pictures, rng = [picture_request(path, *_size_of(path)) for path in paths], random.Random(seed)

    def shuffled() -> Iterator[Request]:
        while True:
            yield from rng.sample(pictures, len(pictures))

    requests = _with_repeats(shuffled().__next__, rng)
    description = f"{len(pictures)} pictures from {folder.resolve().name}"
    return Workload(description, requests, max(pictures, key=lambda picture: picture.size), pictures=True)


def _size_of(path: Path) -> tuple[int, int]:
    try:
        with Image.open(path) as picture:
            return picture.size
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise LoadTestError(f"{path} cannot be read as a picture: {error}") from None


def _with_repeats(draw: Callable[[], T], rng: random.Random) -> Iterator[T]:
    recent: deque[T] = deque(maxlen=RECENT)
    while True:
        recent.append(rng.choice(recent) if recent and rng.random() < REPEAT_SHARE else draw())
        yield recent[-1]
