"""A task's first and last steps, as edits of a model's program, so that little crosses to a device and back.

An edit is a pass that changes what the program takes or gives. One that does not find the kind of output that it is
for changes nothing, and its task then gets the model's own outputs.
"""

from dataclasses import dataclass, replace

import numpy as np

from oarlock.errors import ModelError
from oarlock.ops.elementwise import Binary, Cast, Unary, Where
from oarlock.ops.indexing import Gather, NonZero
from oarlock.ops.movement import Expand, Reshape, Slice, Squeeze, SqueezeOnes, Transpose, squeeze
from oarlock.ops.pixels import Normalise
from oarlock.ops.reduction import Likeliest, Reduce, Softmax
from oarlock.ops.suppression import Detections
from oarlock.passes.prune import prune
from oarlock.program.builder import Builder, make_op
from oarlock.program.graph import Block, Origin, Program
from oarlock.program.sizes import all_of, equal, hint, select
from oarlock.program.values import FLOAT32, INT32, INT64, Type, Value, constant

_LEVELS = 127
_UINT8 = np.dtype("uint8")
_ROUNDING = 1e-3  # How far above 1 a probability may come out.


@dataclass(frozen=True)
class TakePixels:
    """The input of this name becomes uint8 [N, H, W, C], and the network gets (pixel / 255 - mean) / std.

    `bgr` turns the channels round first, so `mean` and `std` are in the network's order, one for each channel. With a
    `fill`, the input "window", int32 [N, 4], gives each picture's left, top, right and bottom. The network gets the
    fill around that, whatever the bytes are.
    """

    name: str
    mean: tuple[float, ...]
    std: tuple[float, ...]
    bgr: bool = False
    channels_last: bool = False
    """Whether the network's own input is [N, H, W, C]."""
    fill: tuple[float, ...] = ()

    def __call__(self, program: Program) -> Program:
        body, builder = program.body, _builder("the picture")
        if not (floats := next((value for value in body.parameters if value.name == self.name), None)):
            raise ModelError(f"there is no input {self.name!r} for a picture")
        # The same symbols as before, so that all that was inferred still holds.
        shape = floats.shape if self.channels_last else tuple(floats.shape[axis] for axis in (0, 2, 3, 1))
        pixels = Value(Type(_UINT8, shape), self.name)
        windows = [builder.input("window", INT32, [-1, 4])] if self.fill else []
        scale = tuple(1 / (255 * std) for std in self.std)
        shift = tuple(-mean / std for mean, std in zip(self.mean, self.std, strict=True))
        x = builder.emit(Normalise(scale, shift, self.fill, self.bgr), pixels, *windows)
        x = builder.emit(Transpose((0, 2, 3, 1)), x) if self.channels_last else x
        x = builder.emit(Cast(floats.dtype), x) if floats.dtype != FLOAT32 else x
        parameters = tuple(pixels if value is floats else value for value in body.parameters)
        body = replace(body.substitute({floats: x}), parameters=parameters)
        return replace(program, body=_with(body, builder, at=0))


def read_characters(program: Program) -> Program:
    """Scores [N, steps, classes] become each step's likeliest "classes" and their "scores", and the "class_count" [N].

    The scores are probabilities even if the model was exported without its softmax.
    """
    builder = _builder("the likeliest characters")
    if not (scores := _first_output(program, builder, rank=3)):
        return program
    last = program.body.producers.get(scores)
    if last and last.operator == Softmax(2):
        classes, best = builder.emit_all(Likeliest(2), last.inputs[0])
    else:
        classes, best = builder.emit_all(Likeliest(2), scores)
        least, greatest = (builder.emit(Reduce(kind, (2,)), scores) for kind in ("min", "max"))
        above = builder.emit(Binary("greater_equal"), least, constant(0, FLOAT32))
        below = builder.emit(Binary("less_equal"), greatest, constant(1 + _ROUNDING, FLOAT32))
        are_probabilities = builder.emit(Reduce("min", (1,)), builder.emit(Binary("and"), above, below))
        best = builder.emit(Where(), are_probabilities, greatest, best)
    count = builder.emit(Expand(scores.shape[:1]), builder.tensor(scores.shape[2:], INT32))
    classes, best = (builder.emit(Squeeze((2,)), each) for each in (classes, best))
    return _giving(program, builder, classes=classes, scores=best, class_count=count)


def threshold_map(program: Program) -> Program:
    """Probabilities [N, C, H, W] become the first channel's "levels", int8 [N, H, W], above the input "threshold" [N].

    A level is (probability - threshold) * 127, rounded up. So it is positive just where the probability passes the
    threshold, and a region's mean level gives its mean probability to within 0.004, in a quarter of the bytes.
    """
    builder = _builder("the map's threshold")
    threshold = builder.input("threshold", FLOAT32, [-1])
    if not (maps := _first_output(program, builder, rank=4)):
        return program
    first = maps if maps.shape[1] == 1 else builder.emit(Slice(1, 0, 1), maps)
    x = builder.emit(Binary("sub"), first, builder.emit(Reshape((maps.shape[0], 1, 1, 1)), threshold))
    for operator in (
        Unary("affine", _LEVELS),
        Unary("clip", -_LEVELS, _LEVELS),
        Unary("ceil"),
        Cast(np.dtype("int8")),
    ):
        x = builder.emit(operator, x)
    return _giving(program, builder, levels=builder.emit(Squeeze((1,)), x))


def probability_of(level: float, threshold: float) -> float:
    """Undoes `threshold_map`, for a level or a mean of levels."""
    return threshold + (level - 0.5) / _LEVELS


def choose_classes(program: Program) -> Program:
    """Scores [N, classes, H, W] become each pixel's best of the "classes" [N, H, W], and "scores" only if needed.

    They are needed to enlarge the map with smooth edges. The input "size", int64 [2], is the height and width of a map
    that will not be resized. If the map has that size, "scores" has no planes.
    """
    builder = _builder("the best classes")
    size = builder.input("size", INT64, [2])
    if not (scores := _first_output(program, builder, rank=4)) or hint(scores.shape[1]) == 1:
        return program
    classes, _ = builder.emit_all(Likeliest(1), scores)
    if isinstance(count := scores.shape[1], int) and count <= 256:
        classes = builder.emit(Cast(_UINT8), classes)
    classes = builder.emit(Squeeze((1,)), classes)
    suffices = all_of(*map(equal, builder.sizes(size), scores.shape[2:]))
    return _giving(
        program, builder, classes=classes, scores=builder.emit(Slice(1, 0, select(suffices, 0, count)), scores)
    )


def keep_candidates(program: Program) -> Program:
    """An NMS that ends the program gets only the boxes with a score of at least the input "threshold" [1].

    Only better boxes suppress a box, so the detections that reach the threshold are the same. Others may differ.
    """
    body, builder = program.body, _builder("the score filter")
    threshold = builder.input("threshold", FLOAT32, [1])
    nms = next((op for op in reversed(body.ops) if isinstance(op.operator, Detections)), None)
    if nms is None or [value.dtype for value in nms.inputs] != [FLOAT32, FLOAT32]:
        return program
    rows, places, counts = nms.outputs
    if body.uses[places] or any(body.uses[value] > body.results.count(value) for value in (rows, counts)):
        return program
    assert isinstance(nms.operator, Detections)
    boxes, scores = nms.inputs
    objects = builder.emit(Slice(1, 1, scores.shape[1]), scores) if nms.operator.background == 0 else scores
    best = builder.emit(Reshape(scores.shape[2:]), builder.emit(Reduce("max", (0, 1)), objects))
    least = builder.emit(Unary("clip", nms.operator.score_threshold, np.inf), builder.emit(Reshape(()), threshold))
    kept = builder.emit(Squeeze((1,)), builder.emit(NonZero(), builder.emit(Binary("greater_equal"), best, least)))
    inputs = builder.emit(Gather(1), boxes, kept), builder.emit(Gather(2), scores, kept)
    builder.ops[0] = replace(builder.ops[0], guards=nms.guards + builder.ops[0].guards)
    filtered = replace(nms, inputs=inputs, guards=make_op(nms.operator, inputs, nms.origin).guards)
    ops = tuple(filtered if op is nms else op for op in body.ops)
    return replace(program, body=_with(replace(body, ops=ops), builder, at=body.ops.index(nms)))


SAVE_ONLY_TRANSFERS = (keep_candidates,)
"""Left out on a CPU, where they would only add work: its NMS kernel skips low scores faster than a filter can."""


def _builder(step: str) -> Builder:
    builder = Builder()
    builder.origin = Origin(step)
    return builder


def _first_output(program: Program, builder: Builder, rank: int) -> Value | None:
    """In FP32, if it is floats of this rank."""
    value = program.body.results[0]
    if (last := program.body.producers.get(value)) and isinstance(last.operator, SqueezeOnes):
        value = squeeze(builder, last.inputs[0], last.operator.axes)
    if value.rank != rank or value.dtype.kind != "f" or value.type.is_array:
        return None
    return value if value.dtype == FLOAT32 else builder.emit(Cast(FLOAT32), value)


def _with(body: Block, builder: Builder, at: int | None = None) -> Block:
    """The block with the builder's inputs after its own, and the builder's ops at a position, by default the end."""
    added, at = builder.finish(()), len(body.ops) if at is None else at
    ops = (*body.ops[:at], *added.ops, *body.ops[at:])
    return Block(body.parameters + added.parameters, ops, body.results, body.symbols + added.symbols)


def _giving(program: Program, builder: Builder, **outputs: Value) -> Program:
    body = replace(_with(program.body, builder), results=tuple(outputs.values()))
    return prune(replace(program, body=body, output_names=tuple(outputs)))
