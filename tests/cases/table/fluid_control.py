"""Paddle 1's own recurrences, loops and branches."""

from paddle import fluid
from paddle.fluid import layers

from tests.cases.language import case, floats, given, weight

BATCH = (2, 3, 1)


def _recurrence(x, gate, start, reverse):
    matrix = weight(3, 3)
    rnn = layers.StaticRNN()
    with rnn.step():
        row, opening = rnn.step_input(x), rnn.step_input(gate)
        hidden, total = rnn.memory(init=start), rnn.memory(shape=[-1, 3], batch_ref=row, init_value=0.5)
        new_hidden = layers.tanh(layers.matmul(hidden, matrix) + row * opening)
        new_total = total + new_hidden
        rnn.update_memory(hidden, new_hidden)
        rnn.update_memory(total, new_total)
        rnn.output(new_hidden, new_total * 2)
    fluid.default_main_program().global_block().ops[-1]._set_attr("reverse", reverse)
    return rnn()


def _loop(x, steps):
    index, state = layers.zeros([1], "int64"), layers.assign(x)
    history = layers.array_write(x, index)
    going = layers.less_than(index, steps)
    with layers.While(going).block():
        layers.assign(layers.array_read(history, index) * 0.5 + 1, state)
        layers.increment(index)
        layers.array_write(state, index, history)
        layers.less_than(index, steps, cond=going)
    return state, layers.tensor_array_to_tensor(history, axis=0)[0], layers.array_length(history)


def _switch(x, level):
    result = layers.assign(x)
    with layers.Switch() as switch:
        with switch.case(level < 1):
            layers.assign(x * 2, result)
        with switch.case(level < 5):
            layers.assign(x - 3, result)
        with switch.default():
            layers.assign(x * x, result)
    return result, layers.cond(level < 1, lambda: result + 1, lambda: layers.reduce_sum(x, 0, keep_dim=True))


SEQUENCES = {"x": floats(4, BATCH, 3), "gate": floats(4, BATCH, 3), "start": floats(BATCH, 3)}
case("recurrent", lambda *inputs: _recurrence(*inputs, reverse=False), **SEQUENCES)
case("recurrent_reverse", lambda *inputs: _recurrence(*inputs, reverse=True), **SEQUENCES)
case("while", _loop, x=floats(BATCH, 3), steps=given([3], [0], [1]))
case("switch", _switch, x=floats(BATCH, 3), level=given([0], [2], [7], dtype="float32"))
