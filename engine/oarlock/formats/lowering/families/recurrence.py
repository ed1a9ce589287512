"""Recurrent layers. Each direction of a layer is one matrix product for all steps, and then a Recurrence."""

from oarlock.errors import ModelError
from oarlock.formats.lowering import Node, Results, lowers
from oarlock.formats.lowering.formula import Term, concat, stack
from oarlock.formats.lowering.ragged import equal_lengths, lengths_of
from oarlock.ops.linear import MatMul
from oarlock.ops.recurrence import ACTIVATIONS, EarlyResetGru, Gru, Lstm, Recurrence, SimpleRnn
from oarlock.program.sizes import Size
from oarlock.program.values import Value


@lowers("rnn", pir="rnn", inputs="Input PreState WeightList SequenceLength", outputs="Out DropoutState State")
def rnn(op: Node) -> Results:
    x = Term.of(op, "Input", None, None, None)
    steps, count, _ = x.shape
    lengths = Term.of(op, "SequenceLength", count) if op.inputs("SequenceLength") else equal_lengths(op, count, steps)
    directions = 1 + op.flag("is_bidirec")
    cells = op.integer("num_layers", default=1) * directions
    # All the cells' input and recurrent weights come first, and then their biases.
    listed = [Term(op, value) for value in op.inputs("WeightList")]
    if not listed or len(listed) != 4 * cells:
        raise ModelError(f"it has {len(listed)} weights and biases for {cells} cells")
    initial = [Term(op, value).expect("its PreState", cells, count, None) for value in op.inputs("PreState")]
    finals = []
    for first in range(0, cells, directions):
        outputs = []
        for cell in range(first, first + directions):
            operator = _cell(op, reverse=cell > first)
            into, around = (
                weights.expect("a weight", None, None).transpose(1, 0) for weights in listed[2 * cell :][:2]
            )
            bias, inner = (vector.expect("a bias", into.shape[1]) for vector in listed[2 * (cells + cell) :][:2])
            # Only a GRU's candidate keeps its recurrent bias apart.
            width, apart = around.shape[0], operator.vectors * around.shape[0]
            bias += inner[: inner.shape[0] - apart].pad(0, 0, apart)
            vectors = inner[inner.shape[0] - apart :].reshape(operator.vectors, width)
            gates = x.apply(MatMul(), into) + bias
            results = gates.apply_all(operator, lengths, around, vectors, *(state[cell] for state in initial))
            outputs.append(results[0])
            finals.append(results[operator.states :])
        x = concat(outputs, -1)
    return x.value, None, [stack(states, 0).value for states in zip(*finals, strict=True)]


@lowers("lstm", pir="lstm", inputs="Input H0 C0 Weight Bias", outputs="Hidden Cell")
def lstm(op: Node) -> Results:
    """Its gates stand in the order candidate, input, forget, output, and the peepholes follow the bias."""
    weights, lengths = Term.of(op, "Weight", None, None), lengths_of(op, "Input")
    width, peepholes = weights.shape[0], op.flag("use_peepholes", default=True)
    names = ("gate_activation", "sigmoid"), ("candidate_activation", "tanh"), ("cell_activation", "tanh")
    operator = Lstm(op.flag("is_reverse"), peepholes, *(_activation(op, *name) for name in names))
    bias = Term.of(op, "Bias").reshape(4 + operator.vectors, width)
    gates = Term.of(op, "Input", None, 4 * width) + bias[:4].flatten()

    def reordered(sums: Term) -> Term:
        return concat([sums[:, width : 3 * width], sums[:, :width], sums[:, 3 * width :]], 1)

    initial = (_initial(op, slot, lengths, width) for slot in ("H0", "C0"))
    hidden, cell, *_ = reordered(gates).apply_all(operator, lengths, reordered(weights), bias[4:], *initial)
    return hidden.value, cell.value


@lowers("lstm_unit", inputs="X C_prev", outputs="C H")
def lstm_unit(op: Node) -> Results:
    cell = Term.of(op, "C_prev", None, None)
    sums = Term.of(op).reshape(cell.shape[0], 4, cell.shape[1])
    admit, forget, emit = sums[:, 0], sums[:, 1] + op.number("forget_bias", default=0.0), sums[:, 2]
    cell = forget.unary("sigmoid") * cell + admit.unary("sigmoid") * sums[:, 3].unary("tanh")
    return cell.value, (emit.unary("sigmoid") * cell.unary("tanh")).value


@lowers("gru", inputs="Input H0 Weight Bias", outputs="Hidden")
def gru(op: Node) -> Value:
    return _early_reset_gru(op, "H0", lengths_of(op, "Input"))


@lowers("gru_unit", pir="gru_unit", inputs="Input HiddenPrev Weight Bias", outputs="Gate ResetHiddenPrev Hidden")
def gru_unit(op: Node) -> Results:
    x = Term.of(op, "Input", None, None)
    return None, None, _early_reset_gru(op, "HiddenPrev", equal_lengths(op, x.shape[0], 1))


def _early_reset_gru(op: Node, state: str, lengths: Term) -> Value:
    """Whatever their shape says, the weights are two matrices in a row: the two gates', and the candidate's."""
    weights = Term.of(op, "Weight", None, None)
    width = weights.shape[0]
    flat, split = weights.flatten(), 2 * width * width
    weights = concat([flat[:split].reshape(width, 2 * width), flat[split:].reshape(width, width)], 1)
    gates = Term.of(op, "Input", None, 3 * width)
    if op.inputs("Bias"):
        gates += Term.of(op, "Bias").flatten()
    activations = _activation(op, "gate_activation", "sigmoid"), _activation(op, "activation", "tanh")
    operator = EarlyResetGru(op.flag("is_reverse"), op.flag("origin_mode"), *activations)
    inputs = lengths, weights, gates.filled(0, 0, width), _initial(op, state, lengths, width)
    return gates.apply_all(operator, *inputs)[0].value


def _cell(op: Node, reverse: bool) -> Recurrence:
    mode = op.text("mode", default="RNN_TANH", choices=("LSTM", "GRU", "RNN_TANH", "RNN_RELU"))
    if mode.startswith("RNN_"):
        return SimpleRnn(reverse, mode.removeprefix("RNN_").lower())
    return Lstm(reverse) if mode == "LSTM" else Gru(reverse)


def _activation(op: Node, name: str, default: str) -> str:
    """gru_unit gives it by number, in the order of ACTIVATIONS."""
    if isinstance(number := op.attributes.get(name), int) and 0 <= number < len(ACTIVATIONS):
        return list(ACTIVATIONS)[number]
    return op.text(name, default=default, choices=ACTIVATIONS)


def _initial(op: Node, slot: str, lengths: Term, width: Size) -> Term:
    return Term.of(op, slot) if op.inputs(slot) else Term.of(op, "Input").filled(0, lengths.shape[0], width)
