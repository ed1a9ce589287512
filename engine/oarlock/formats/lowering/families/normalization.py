"""Normalisation, and the other layers that keep a picture's shape: dropout, PReLU and per-channel affines."""

from oarlock.errors import ModelError
from oarlock.formats.lowering import Node, lowers
from oarlock.formats.lowering.formula import Term
from oarlock.formats.lowering.pictures import channels_first, in_own_layout, per_channel, positive
from oarlock.ops.normalization import BatchNorm, Dropout, LayerNorm
from oarlock.ops.reduction import Reduce
from oarlock.program.sizes import Size, product
from oarlock.program.values import Value

_MAX_UNROLLED = 64
_BATCH_NORMS = "batch_norm sync_batch_norm"


@lowers(_BATCH_NORMS, pir=_BATCH_NORMS, inputs="X Mean Variance Scale Bias", outputs="Y")
def batch_norm(op: Node) -> Value:
    x, mean = channels_first(op), Term.of(op, "Mean", None)
    norm = BatchNorm(
        _epsilon(op),
        training=not (op.flag("is_test") or op.flag("use_global_stats")),
        has_momentum_tensor=bool(op.inputs("MomentumTensor")),
        is_complete=bool(op.inputs("Scale") and op.inputs("Bias")) and op.output_count("Y") == 1,
    )
    return in_own_layout(op, x.apply(norm, *_scale_and_bias(op, mean.shape[0]), mean, Term.of(op, "Variance")))


@lowers("layer_norm", pir="layer_norm", inputs="X Scale Bias", outputs="Y")
def layer_norm(op: Node) -> Value:
    rows = _rows(op, x := Term.of(op))
    normal = rows.apply(LayerNorm(_epsilon(op)), *_scale_and_bias(op, rows.shape[-1]))
    return (normal if rows.rank == x.rank else normal.reshape(*x.shape)).value


@lowers(pir="fused_rms_norm_quant", inputs="X EarlierBias Residual Scale Bias", outputs="Y Sum")
def rms_norm(op: Node) -> tuple[Value, Value]:
    """A residual is added first, and with it the bias of the layer before."""
    if op.number("quant_scale", default=-1) > 0:
        raise ModelError("its quant_scale is not supported")
    x = Term.of(op)
    if op.inputs("Residual"):
        x = sum((Term.of(op, slot) for slot in ("Residual", "EarlierBias") if op.inputs(slot)), x)
    rows = _rows(op, x)
    scale, bias = _scale_and_bias(op, rows.shape[-1])
    spread = ((rows * rows).apply(Reduce("mean", (rows.rank - 1,))) + _epsilon(op)).unary("sqrt")
    return (rows / spread * scale + bias).reshape(*x.shape).value, x.value


def _rows(op: Node, x: Term) -> Term:
    """x with the axes that are normalised merged into one."""
    if not -x.rank <= (first := op.integer("begin_norm_axis", default=1)) < x.rank:
        raise ModelError(f"its begin_norm_axis, {first}, does not fit {x.value.type}")
    return x.reshape(*x.shape[:first], product(x.shape[first:]))


@lowers("group_norm instance_norm", pir="group_norm instance_norm", inputs="X Scale Bias", outputs="Y")
def group_norm(op: Node) -> Value:
    """Each channel is averaged over its pixels first, which suits pictures in any layout."""
    x = channels_first(op)
    count, channels = x.shape[:2]

    def mean(values: Term) -> Term:
        means = values.apply(Reduce("mean", tuple(range(2, x.rank)))) if x.rank > 2 else values
        if op.type == "instance_norm":
            return means
        (groups,) = positive(op, "groups", 1)
        grouped = means.reshape(count, groups, channels // groups)
        return grouped.apply(Reduce("mean", (2,))).expand(*grouped.shape).reshape(*means.shape)

    centred = x - mean(x)
    scale, bias = (per_channel(vector, x) for vector in _scale_and_bias(op, channels))
    return in_own_layout(op, centred * (scale / (mean(centred * centred) + _epsilon(op)).unary("sqrt")) + bias)


@lowers("affine_channel", pir="affine_channel", inputs="X Scale Bias")
def affine_channel(op: Node) -> Value:
    x = channels_first(op)
    return in_own_layout(op, x * per_channel(Term.of(op, "Scale"), x) + per_channel(Term.of(op, "Bias"), x))


@lowers("lrn", pir="lrn", outputs="Out MidOut")
def local_response_norm(op: Node) -> tuple[Value, Value]:
    x, window = channels_first(op), op.integer("n", default=5)
    if not 0 < window <= _MAX_UNROLLED:
        raise ModelError(f"its n must be from 1 to {_MAX_UNROLLED}, not {window}")
    squares = (x * x).pad(1, (window - 1) // 2, window // 2)
    first, *others = (squares[:, shift : shift + x.shape[1]] for shift in range(window))
    energy = sum(others, first).unary("affine", op.number("alpha", default=1e-4), op.number("k", default=2.0))
    return in_own_layout(op, x * energy.binary("pow", -op.number("beta", default=0.75))), in_own_layout(op, energy)


@lowers("spectral_norm", pir="spectral_norm", inputs="Weight U V")
def spectral_norm(op: Node) -> Value:
    """Divides weights by their largest singular value, which a few rounds of power iteration refine."""
    weights, rounds = Term.of(op, "Weight"), op.integer("power_iters", default=1)
    if rounds > _MAX_UNROLLED:
        raise ModelError(f"its power_iters must be at most {_MAX_UNROLLED}, not {rounds}")
    matrix = weights.move_axis(op.integer("dim", default=0), 0)
    matrix = matrix.reshape(matrix.shape[0], product(matrix.shape[1:]))
    left, right = Term.of(op, "U").reshape(matrix.shape[0], 1), Term.of(op, "V").reshape(1, matrix.shape[1])

    def total(terms: Term, *axes: int) -> Term:
        return terms.apply(Reduce("sum", axes))

    def unit(vector: Term) -> Term:
        return vector / (total(vector * vector, 0, 1).unary("sqrt") + op.number("eps", default=1e-12))

    for _ in range(rounds):
        right = unit(total(matrix * left, 0))
        left = unit(total(matrix * right, 1))
    return (weights / total(left * matrix * right, 0, 1).reshape()).value


@lowers("prelu", pir="prelu", inputs="X Alpha")
def prelu(op: Node) -> Value:
    slopes, known = Term.of(op, "Alpha"), op.input("Alpha").data
    if known is not None and known.size == 1:
        return Term.of(op).unary("leaky_relu", known.item()).value
    mode = op.text("mode", default="all", choices=("all", "channel", "element"))
    x = channels_first(op) if mode == "channel" else Term.of(op)
    sloped = x * (per_channel(slopes, x) if mode == "channel" else slopes.reshape(*x.shape[1:] * (mode == "element")))
    # Slopes up to 1, which are the usual ones, need no comparison.
    is_gentle = known is not None and (known <= 1).all()
    result = x.binary("max", sloped) if is_gentle else x.where(x.binary("greater", 0), sloped)
    return in_own_layout(op, result) if mode == "channel" else result.value


@lowers("dropout", renames={"dropout_implementation": "mode", "dropout_prob": "p"})
@lowers(pir="dropout", inputs="X Seed p")
def dropout(op: Node) -> Value:
    mode = op.text("mode", default="downgrade_in_infer", choices=("downgrade_in_infer", "upscale_in_train"))
    return op.emit(Dropout(1.0 if mode == "upscale_in_train" else 1.0 - op.number("p", default=0.5)), op.input())


def _epsilon(op: Node) -> float:
    return op.number("epsilon", default=1e-5)


def _scale_and_bias(op: Node, width: Size) -> tuple[Term, ...]:
    return tuple(
        Term.of(op, slot).flatten() if op.inputs(slot) else Term.of(op).filled(neutral, width)
        for slot, neutral in (("Scale", 1), ("Bias", 0))
    )
