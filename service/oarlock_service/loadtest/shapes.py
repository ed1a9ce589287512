"""Shapes as the user writes them, and how they are fitted to a model's inputs."""

import itertools
import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from oarlock_service.loadtest.errors import LoadTestError

MAX_ELEMENTS = 2**28
EXAMPLE = "x=1,3,64:320:32,64:320:32"
# A detector's inputs that describe its picture, and their lengths where the metadata leaves those open.
PICTURE_FACTS = {"im_shape": 2, "im_size": 2, "im_info": 3, "scale_factor": 2}

Shape = tuple[int, ...]
AxisRanges = tuple[range, ...]
Given = dict[str, AxisRanges]  # by the input's name; "" where the user left the name out

_AXIS = re.compile(r"([0-9]{1,12})(?::([0-9]{1,12})(?::([0-9]{1,12}))?)?")


class DeclaredInput(BaseModel):
    """As the model's metadata lists it."""

    name: str
    datatype: str
    shape: list[int]


def parse_shapes(texts: Iterable[str]) -> Given:
    """Read texts such as `x=1,3,64:320:32,64:320:32`."""
    given: Given = {}
    for text in texts:
        name, _, sizes = (part.strip() for part in text.rpartition("="))
        if name in given:
            raise LoadTestError(f"two shapes are given for {name or 'an input without a name'}")
        axes = given[name] = tuple(_parse_axis(axis.strip(), text) for axis in re.split("[,x]", sizes.strip("[]()")))
        if math.prod(axis[-1] for axis in axes) > MAX_ELEMENTS:
            raise LoadTestError(f"the shape {text!r} is over the limit of {MAX_ELEMENTS:,} elements")
    return given


def _parse_axis(axis: str, text: str) -> range:
    if not (match := _AXIS.fullmatch(axis)):
        raise LoadTestError(f"{axis!r} in the shape {text!r} is not a size or LOW:HIGH:STEP; write it like {EXAMPLE}")
    low, high, step = int(match[1]), int(match[2] or match[1]), int(match[3] or 1)
    if not (0 < low <= high and step > 0):
        raise LoadTestError(f"{axis!r} in the shape {text!r} needs sizes and a step from 1 up, and LOW at most HIGH")
    return range(low, high + 1, step)


def read_shapes(path: Path) -> dict[int, str]:
    """The lines of a file of shapes that hold one, by their numbers."""
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise LoadTestError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    shapes = {number: text for number, line in enumerate(lines, 1) if (text := line.partition("#")[0].strip())}
    if not shapes:
        raise LoadTestError(f"{path} holds no shapes; write one on each line, like x=1,3,640,480")
    return shapes


def parse_line(line: str) -> Given:
    """The shapes of one request, with spaces between those of different inputs."""
    return parse_shapes(re.split(r"\s+(?=[^\s=]+=)", line))


@dataclass(frozen=True)
class ModelInputs:
    """A model's inputs."""

    inputs: Sequence[DeclaredInput]

    def check(self, given: Given) -> Given:
        """Name the shape that has no name, and refuse whatever the metadata contradicts or leaves unknown."""
        named = {name or self._input_of_rank(len(axes)): axes for name, axes in given.items()}
        if len(named) < len(given):
            raise LoadTestError("two shapes are given for one input; give each its input's name")
        declared = {each.name: each.shape for each in self.inputs}
        for name, axes in named.items():
            if name not in declared:
                raise LoadTestError(f"the model has no input {name!r}; its inputs are {self._listed()}")
            if len(axes) != len(declared[name]):
                raise LoadTestError(f"input {name!r} has the shape {declared[name]}, but {len(axes)} axes are given")
            for index, (axis, size) in enumerate(zip(axes, declared[name], strict=True)):
                if size >= 0 and axis != range(size, size + 1):
                    raise LoadTestError(f"input {name!r} has the shape {declared[name]}: axis {index} must be {size}")
        for name, shape in self.complete(largest(named)).items():
            if math.prod(shape) > MAX_ELEMENTS:
                raise LoadTestError(f"input {name!r} would be over the limit of {MAX_ELEMENTS:,} elements")
        return named

    def complete(self, given: dict[str, Shape]) -> dict[str, Shape]:
        """The shapes of all inputs. Those that are not given follow the largest that is."""
        main = max(given.values(), key=math.prod, default=(1,))
        return {each.name: given.get(each.name) or self._follow(each, main) for each in self.inputs}

    def _follow(self, input: DeclaredInput, main: Shape) -> Shape:
        if input.name.endswith(".lod"):
            return (2,)  # the offsets of one sequence
        if input.name in PICTURE_FACTS and len(input.shape) == 2:
            main = (main[0], PICTURE_FACTS[input.name])
        elif len(input.shape) != len(main):
            main = main[:1]
        shape = tuple(
            size if size >= 0 else offered
            for size, offered in zip(input.shape, itertools.chain(main, itertools.repeat(-1)), strict=False)
        )
        if -1 in shape:
            sizes = ",".join("64:320:32" if size < 0 else str(size) for size in shape)
            raise LoadTestError(f"input {input.name!r} has open axes; give them, as in --shape {input.name}={sizes}")
        return shape

    def _input_of_rank(self, rank: int) -> str:
        for each in self.inputs:
            if len(each.shape) == rank:
                return each.name
        raise LoadTestError(f"the model has no input with {rank} axes; its inputs are {self._listed()}")

    def _listed(self) -> str:
        return ", ".join(f"{each.name} {each.shape}" for each in self.inputs)


def inputs_for(inputs: Sequence[DeclaredInput], given: Given) -> ModelInputs:
    """KServe's Python models list no inputs unless their authors add them. Then the given ones are taken as FP32."""
    if not inputs and (not given or "" in given):
        raise LoadTestError(f"the model's metadata lists no inputs; name each in its shape, like {EXAMPLE}")
    return ModelInputs(
        inputs or [DeclaredInput(name=name, datatype="FP32", shape=[-1] * len(given[name])) for name in given]
    )


def largest(given: Given) -> dict[str, Shape]:
    return {name: tuple(axis[-1] for axis in axes) for name, axes in given.items()}
