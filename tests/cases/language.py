"""The words in which the case table is written. Only the recorder imports this, since it needs Paddle.

    case("add_row", lambda x, y: x + y, x=floats((2, 1), 3, 5), y=floats(5))

A size is a number, which the program declares, or a tuple: an open axis, with its size in each run.
"""

import zlib
from dataclasses import dataclass, field
from typing import Callable  # noqa: UP035 (Paddle 1 needs Python 3.7)

import numpy as np
import paddle

PADDLE = int(paddle.__version__.split(".")[0])
CASES = {}
_random = np.random.RandomState()


@dataclass
class Input:
    """`draw` takes a random generator and the number of the run. `lod` holds each run's offsets."""

    sizes: tuple
    dtype: str
    draw: Callable
    lod: tuple = ()

    @property
    def declared(self):
        return [-1 if isinstance(size, tuple) else size for size in self.sizes]

    @property
    def runs(self):
        return max([1, len(self.lod), *(len(size) for size in self.sizes if isinstance(size, tuple))])

    def sample(self, run):
        return np.asarray(self.draw(_random, run), self.dtype)


@dataclass
class Case:
    build: Callable
    inputs: dict = field(default_factory=dict)
    tolerance: float = 0
    runs: int = 1
    exported: bool = False
    translated: bool = False
    keeps_answers: bool = False


def case(
    name, build, *, only=None, tolerance=1e-4, runs=1, exported=False, translated=False, keeps_answers=False, **inputs
):
    """Add a case. `build` takes the inputs in order, and returns a tensor or (nested) lists of tensors.

    `only` is the one major version of Paddle that can record it. `runs` asks for more runs than the sizes do.
    If `exported`, then `build` takes nothing and returns a Layer, which goes through `paddle.jit.save`.
    If `translated`, Paddle 3 builds nothing, and translates what Paddle 2 recorded into PIR. With `keeps_answers`,
    the answers stay Paddle 2's too.
    """
    if name in CASES:
        raise ValueError(f"there are two cases named {name}")
    if only in (None, PADDLE):
        runs = max([runs, *(given.runs for given in inputs.values())])
        CASES[name] = Case(build, inputs, tolerance, runs, exported, translated, keeps_answers)


def reseed(name):
    """Each case has its own random numbers, so that adding one changes no other."""
    seed = zlib.crc32(name.encode()) >> 1
    _random.seed(seed)
    return seed


def drawn(sizes, dtype, draw, lod=()):
    """An input whose values are `draw(random, shape)`."""

    def shape(run):
        return tuple(size[run % len(size)] if isinstance(size, tuple) else size for size in sizes)

    return Input(sizes, dtype, lambda random, run: draw(random, shape(run)), tuple(lod))


def floats(*sizes, low=-2.0, high=2.0, dtype="float32", lod=()):
    """Multiples of 1/256, which compress well. Some may be equal."""
    return drawn(sizes, dtype, lambda random, shape: _uniform(random, shape, low, high), lod)


def distinct(*sizes, low=-2.0, high=2.0, dtype="float32"):
    """No two are equal, for ops that leave the order of ties open."""

    def draw(random, shape):
        return random.permutation(np.linspace(low, high, int(np.prod(shape)))).reshape(shape)

    return drawn(sizes, dtype, draw)


def ints(*sizes, low=0, high=10, dtype="int64", lod=()):
    """From `low` up to but without `high`."""
    return drawn(sizes, dtype, lambda random, shape: random.randint(low, high, shape), lod)


def bools(*sizes):
    return ints(*sizes, high=2, dtype="bool")


def given(*values, dtype="int64", lod=()):
    """These very values, one for each run. Axes on which they differ are open."""
    shapes = [np.shape(value) for value in values]
    sizes = tuple(sizes[0] if len(set(sizes)) == 1 else sizes for sizes in zip(*shapes))  # noqa: B905
    return _Given(sizes, dtype, lambda random, run: values[run % len(values)], tuple(lod), len(values))


@dataclass
class _Given(Input):
    count: int = 1

    @property
    def runs(self):
        return self.count


def weight(*shape, low=-1.0, high=1.0):
    """A parameter with random values. For use inside `build`."""
    values = _uniform(_random, shape, low, high).astype("float32")
    if PADDLE == 1:
        initializer = paddle.fluid.initializer.NumpyArrayInitializer(values)
        return paddle.fluid.layers.create_parameter(list(shape), "float32", default_initializer=initializer)
    # Paddle 3 would number its own names across cases.
    named = paddle.ParamAttr(paddle.utils.unique_name.generate("weight"), paddle.nn.initializer.Assign(values))
    return paddle.create_parameter(list(shape), "float32", attr=named)


def op(type_, inputs, outputs=None, **attributes):
    """Append a ProgramDesc op by name, for spellings that Paddle's functions no longer write. Not for Paddle 3.

    `outputs` maps each slot to a dtype, or to a list of them. Returns the one output, or else a list of all.
    """
    fluid = paddle.fluid if PADDLE == 1 else paddle.base
    helper = fluid.layer_helper.LayerHelper(type_)
    slots = {
        slot: [helper.create_variable_for_type_inference(dtype) for dtype in np.atleast_1d(dtypes).tolist()]
        for slot, dtypes in (outputs or {"Out": "float32"}).items()
    }
    helper.append_op(type=type_, inputs=inputs, outputs=slots, attrs=attributes)
    results = [variable for variables in slots.values() for variable in variables]
    return results[0] if len(results) == 1 else results


def _uniform(random, shape, low, high):
    return np.clip(np.round(np.asarray(random.uniform(low, high, shape)) * 256) / 256, low, high)
