"""What every task has: a name, keys, a side-car's dialect, and a way from pixels to findings."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, Self, TypeVar

from oarlock.model import Pass, Section
from oarlock_service.core.jobs import Tensors
from oarlock_service.core.request import Request
from oarlock_service.core.servable import ServedModel
from oarlock_service.keys import Key, Refusal, keys_of, validated
from oarlock_service.pictures.findings import Array, Finding
from oarlock_service.pictures.preparing import Placement
from oarlock_service.pictures.recipe import Recipe
from oarlock_service.pictures.steps import Resize, exactly

T = TypeVar("T")
Item = TypeVar("Item")

# The memory of the parts that go to the model as one job. On a CPU, a few short lines share the trips to the workers.
_GROUP_BYTES, _GPU_GROUP_BYTES = 512 << 10, 128 << 20
_ITEMS_AT_ONCE = 256

Labels = Annotated[
    tuple[str, ...], Key("a list of names, or a file's name", from_lines=lambda lines: [line.strip() for line in lines])
]


@dataclass(frozen=True)
class Part:
    """Pixels that are cut from a picture only when their turn comes."""

    size: tuple[int, int]
    cut: Callable[[], Array]


@dataclass(frozen=True, kw_only=True)
class Task(Recipe):
    """One model's use for pictures. Its keys' defaults give way to the side-car, that to oarlock.yaml, and that to a
    request's options."""

    name: ClassVar[str]
    last_steps: ClassVar[tuple[Pass, ...]] = ()
    """The edits with which the program itself makes its outputs small."""
    model: ServedModel

    @staticmethod
    def is_named_by(sidecar: Section) -> bool:
        """Told by the keys, since every toolkit's file may be saved as inference.yml."""
        raise NotImplementedError

    @classmethod
    def can_follow(cls, sidecar: Section) -> bool:
        """Where oarlock.yaml has named the task."""
        return cls.is_named_by(sidecar)

    def following(self, sidecar: Section, file_name: str) -> Self:
        raise NotImplementedError

    def interpret(self, outputs: Tensors, placement: Placement) -> list[Finding]:
        raise NotImplementedError

    def settings_as_inputs(self, placement: Placement) -> Tensors:
        """What its `last_steps` may take."""
        return {}

    def checked(self) -> Self:
        """At load: raise ModelError if the settings cannot suit the model."""
        return self

    def bytes_to_interpret(self, outputs: Tensors, placement: Placement) -> int:
        return sum(output.nbytes for output in outputs.values())

    def in_program(self) -> Self:
        """At load, once the settings are known: with its first and last steps moved into the model's program."""
        first = self.taking_pixels()
        edits: tuple[Pass, ...] = (first, *self.last_steps) if first else self.last_steps
        return replace(self, model=self.model.edited(edits), sends_bytes=bool(first)) if edits else self

    def sized(self, width: int, height: int) -> Self | None:
        """Stretching every picture to this size, in which 0 is a side that is not given. None if that is too little."""
        if not (width and height):
            return None
        resize = next((step for step in reversed(self.steps) if isinstance(step, Resize)), Resize(exactly(0, 0)))
        return replace(self, steps=(replace(resize, rule=exactly(width, height)),))

    def with_keys(self, values: Mapping[str, object], refusal: Refusal) -> Self:
        given = validated(keys_of(type(self)), values, refusal)
        size = given.get("width", 0), given.get("height", 0)
        if (task := self.sized(*size) if any(size) else self) is None:
            raise refusal("give both width and height")
        return replace(task, **given)

    def inputs_for(self, pixels: Array) -> tuple[Tensors, Placement]:
        feeds, placement = self.prepare(pixels)
        feeds |= self.settings_as_inputs(placement)
        return {tensor.name: feeds[tensor.name] for tensor in self.model.inputs}, placement

    async def read(self, request: Request, pixels: Array) -> list[Finding]:
        findings = await self.run(request, pixels, self.interpret)
        # Masks stay until the reply is out, as text and again within its JSON.
        request.keep_output(2 * sum(len(finding.get("mask", "")) for finding in findings))
        return findings

    async def run(self, request: Request, pixels: Array, interpret: Callable[[Tensors, Placement], T]) -> T:
        with ExitStack() as held:
            held.enter_context(request.hold(self.bytes_to_prepare(pixels.shape[1], pixels.shape[0])))
            feeds, placement = await request.work("preprocess", self.inputs_for, pixels)
            outputs = await request.run(self.model, feeds, until=held)
            held.enter_context(request.hold(self.bytes_to_interpret(outputs, placement)))
            return await request.work("postprocess", interpret, outputs, placement)

    async def run_all(
        self, request: Request, parts: Sequence[Part], interpret: Callable[[int, Tensors, Placement], T]
    ) -> list[T]:
        """What `run` gives for each part. `interpret` is first told the part's number."""

        def prepare(numbers: list[int]) -> list[tuple[Tensors, Placement]]:
            return [self.inputs_for(parts[number].cut()) for number in numbers]

        async def run_group(group: tuple[list[int], int]) -> list[T]:
            numbers, nbytes = group
            with ExitStack() as held:
                held.enter_context(request.hold(nbytes))
                feeds, placements = zip(*await request.work("preprocess", prepare, numbers), strict=True)
                outputs = await request.run_all(self.model, feeds, held)
                held.enter_context(request.hold(max(map(self.bytes_to_interpret, outputs, placements))))
                return await request.work("postprocess", list, map(interpret, numbers, outputs, placements))

        costs = await in_pieces(request, "preprocess", self._bytes_of, parts)
        groups = _groups(costs, _GPU_GROUP_BYTES if self.model.model.overlaps_calls else _GROUP_BYTES)
        return [answer for answers in await request.each(run_group, groups) for answer in answers]

    def _bytes_of(self, part: Part) -> int:
        return 3 * math.prod(part.size) + self.bytes_to_prepare(*part.size)


async def in_pieces(request: Request, stage: str, function: Callable[[Item], T], items: Sequence[Item]) -> list[T]:
    """Host work on many small items, in jobs so short that other requests get their turns."""
    answers: list[T] = []
    for start in range(0, len(items), _ITEMS_AT_ONCE):
        answers += await request.work(stage, list, map(function, items[start : start + _ITEMS_AT_ONCE]))
    return answers


def _groups(costs: list[int], limit: int) -> list[tuple[list[int], int]]:
    """Runs of numbers whose costs stay within the limit, or that stand alone, each with its cost."""
    groups: list[tuple[list[int], int]] = []
    for number, cost in enumerate(costs):
        numbers, total = groups.pop() if groups and groups[-1][1] + cost <= limit else ([], 0)
        numbers.append(number)
        groups.append((numbers, total + cost))
    return groups


def label_of(labels: tuple[str, ...], class_id: int) -> Finding:
    return {"label": labels[class_id] if class_id < len(labels) else str(class_id), "class_id": class_id}
