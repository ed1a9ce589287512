"""The kinds of workload: ranges of shapes, a file of shapes, and pictures."""

import itertools
import math
import random
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from oarlock_service.loadtest import pictures
from oarlock_service.loadtest.errors import LoadTestError
from oarlock_service.loadtest.queries import Query, TensorQueries
from oarlock_service.loadtest.shapes import (
    DeclaredInput,
    Shape,
    inputs_for,
    largest,
    parse_line,
    parse_shapes,
    read_shapes,
)
from oarlock_service.loadtest.text import counted

DEFAULT_REQUESTS = 500
# Wide ranges would hardly ever give a shape twice, and a first request can only be judged against repeats.
REPEAT_SHARE = 0.25
RECENT = 8  # requests; so few that a server which caches the last shapes still holds them

T = TypeVar("T")


@dataclass(frozen=True)
class Workload:
    description: str
    queries: Iterator[Query]  # endless
    largest: Sequence[Query]  # for the warm-up: after them, a server has no good reason to need more memory
    default_count: int = DEFAULT_REQUESTS
    pictures: bool = False


def from_ranges(texts: Sequence[str], inputs: Sequence[DeclaredInput], binary: bool, seed: int) -> Workload:
    given = parse_shapes(texts)
    declared = inputs_for(inputs, given)
    given = declared.check(given)
    maker, rng = TensorQueries(declared, binary, seed), random.Random(seed)

    def draw() -> dict[str, Shape]:
        # Inputs with the same ranges, such as an encoder's token ids and mask, are meant to have the same shape.
        drawn = {axes: tuple(map(rng.choice, axes)) for axes in given.values()}
        return {name: drawn[axes] for name, axes in given.items()}

    queries = map(maker.make, _with_repeats(draw, rng))
    return Workload(" ".join(texts) or "the shapes in the metadata", queries, [maker.make(largest(given))])


def from_file(path: Path, inputs: Sequence[DeclaredInput], binary: bool, seed: int) -> Workload:
    lines = read_shapes(path)
    declared = None

    def shapes_of(line: str) -> dict[str, Shape]:
        nonlocal declared
        given = parse_line(line)
        if any(len(axis) > 1 for axes in given.values() for axis in axes):
            raise LoadTestError("a file holds plain sizes; ranges go in --shape")
        declared = declared or inputs_for(inputs, given)
        return largest(declared.check(given))

    most, biggest = 0, {}
    for number, line in lines.items():
        try:
            shapes = shapes_of(line)
        except LoadTestError as error:
            raise LoadTestError(f"{path}, line {number}: {error}") from None
        if (elements := sum(map(math.prod, shapes.values()))) > most:
            most, biggest = elements, shapes
    assert declared
    maker = TensorQueries(declared, binary, seed)
    queries = (maker.make(shapes_of(line)) for line in itertools.cycle(lines.values()))
    return Workload(f"{len(lines)} shapes from {path.name}", queries, [maker.make(biggest)], len(lines))


def from_pictures(place: Path | None, seed: int) -> Workload:
    """Without a file or folder, the pictures are drawn."""
    rng = random.Random(seed)
    pages = pictures.pages_under(place) if place else pictures.drawn(rng)

    def shuffled() -> Iterator[Query]:
        while True:
            yield from rng.sample(pages, len(pages))

    # A PDF takes another way through the server, so the warm-up has the largest of each kind.
    biggest = {page.picture.is_pdf: page for page in sorted(pages, key=lambda page: page.size) if page.picture}
    description = counted(len(pages), "picture") + (f" from {place.resolve().name}" if place else " drawn at random")
    return Workload(description, _with_repeats(shuffled().__next__, rng), [*biggest.values()], pictures=True)


def _with_repeats(draw: Callable[[], T], rng: random.Random) -> Iterator[T]:
    recent: deque[T] = deque(maxlen=RECENT)
    while True:
        recent.append(rng.choice(recent) if recent and rng.random() < REPEAT_SHARE else draw())
        yield recent[-1]
