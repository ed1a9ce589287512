"""Branches, loops and tensor arrays: as dy2static writes them from Python, and as the static API does."""

import paddle

from tests.cases.language import case, floats, given, op, weight

ROWS = floats((2, 3, 1), 4)
SIGNS = given([1.0], [-1.0], [0.5], dtype="float32")
STEPS = given([3], [0], [5])
SOME_STEPS = given([3], [1], [5])


def traced(forward, **inputs):
    """A case from the `forward` of a Layer, whose `linear` maps 4 columns to 4."""

    class Model(paddle.nn.Layer):
        def __init__(self):
            super().__init__()
            self.linear = paddle.nn.Linear(4, 4)

    Model.forward = forward
    case(forward.__name__, Model, exported=True, **inputs)


def branch_with_two_results(self, x, sign):
    if sign > 0:
        y, z = self.linear(x), x.sum(0)
    else:
        y, z = paddle.concat([x, x * 2]), x.mean(0)
    return paddle.tanh(y), z + 1


def chain_of_branches(self, x, sign):
    if sign > 0.7:
        x = x + 1
    elif sign > 0:
        x = self.linear(x)
    if x.sum() > 0 and sign < 0.7:
        x = -x
    return x * 2


def early_return(self, x, sign):
    if sign < 0:
        return x * 3
    x = self.linear(x)
    if sign > 0.7:
        return x[:1]
    return paddle.tanh(x)


def branch_on_a_size(self, x):
    if paddle.shape(x)[0] > 2:
        x = x[:2]
    return self.linear(x)


def counted_loop(self, x, steps):
    for _ in range(steps):
        x = paddle.tanh(self.linear(x))
    return x + 1


def swapped_states(self, x, steps):
    a, b = x + 1, x * 2
    for _ in range(steps):
        a, b = b * 1, a + b
    return a - 1, b - 1


def growing_state(self, x, steps):
    for _ in range(steps):
        x = paddle.concat([x, self.linear(x[-1:])])
    return x * 2


def nested_loops(self, x, steps):
    total = paddle.zeros([1])
    for i in range(steps):
        for _ in range(i):
            x = paddle.tanh(self.linear(x))
            total = total + x.mean()
    return x + 1, total + 1


def break_and_continue(self, x, steps):
    count = paddle.zeros([1], "int64")
    for i in range(steps):
        if i == 1:
            continue
        x = x + 1
        count = count + 1
        if i > 2:
            break
    return x * 2, count * 2


def until_it_settles(self, x):
    while x.abs().max() > 0.1:
        x = x * 0.6
    return x + 1


def first_assigned_in_the_loop(self, x, steps):
    for _ in range(steps):
        last = self.linear(x)
        x = last * 0.5
    return last + 1


def total_that_gains_axes(self, x, steps):
    total = paddle.zeros([1])
    for _ in range(steps):
        total = total + x
    return total * 2


def list_of_steps(self, x, steps):
    states = []
    for _ in range(steps):
        x = paddle.tanh(self.linear(x))
        states.append(x)
    return paddle.stack(states, 1), paddle.concat(states, 1), states[0] + 1


def list_of_some_rows(self, x):
    rows = [x[0]]
    for i in range(paddle.shape(x)[0]):
        if x[i].sum() > 0:
            rows.append(self.linear(x[i]))
    return paddle.stack(rows)


def list_that_shrinks(self, x, steps):
    stack = [x * 1]
    for _ in range(steps):
        stack.append(stack[-1] + 1)
    top = stack.pop()
    return top * 2, paddle.concat(stack, -1)


def table_filled_by_steps(self, x, steps):
    table = paddle.zeros([paddle.shape(x)[0], 5, 4])
    for i in range(steps):
        x = paddle.tanh(self.linear(x))
        table[:, i, :] = x
    return table + 1


def cache_that_starts_empty(self, x, steps):
    keys = paddle.zeros([paddle.shape(x)[0], 0, 4])
    for _ in range(steps):
        keys = paddle.concat([keys, x.unsqueeze(1)], 1)
        x = self.linear(keys).mean(1)
    return x + 1, keys + 1


def loops_inside_branches(self, x, sign, steps):
    assert x.sum() < 1000
    if sign > 0:
        for i in range(steps):
            if i % 2 == 0:
                x = x + 1
            else:
                while x.mean() > 0.5:
                    x = x - 0.7
    return x * 2


class Cells(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.rnn = paddle.nn.BiRNN(paddle.nn.LSTMCell(4, 3), paddle.nn.LSTMCell(4, 3))

    def forward(self, x, lengths):
        states, ((hidden, _), _) = self.rnn(x, sequence_length=lengths)
        return states + 1, hidden + 1


class BeamSearch(paddle.nn.Layer):
    def __init__(self):
        super().__init__()
        self.cell, self.words, self.scores = paddle.nn.GRUCell(4, 4), paddle.nn.Embedding(7, 4), paddle.nn.Linear(4, 7)
        self.decoder = paddle.nn.BeamSearchDecoder(self.cell, 0, 1, 3, self.words, self.scores)

    def forward(self, x):
        return paddle.nn.dynamic_decode(self.decoder, inits=x, max_step_num=4)[0]


def switch(x, index):
    matrix = weight(4, 2)
    branches = {0: lambda: x + 1, 3: lambda: x @ matrix, 4: lambda: x * 3}
    return paddle.static.nn.switch_case(index, branches, default=lambda: -x)


def arrays(x):
    def index(number):
        return paddle.full([1], number, "int64")

    array = paddle.tensor.create_array("float32")
    for position, tensor in [(0, x + 1), (1, x * 2), (2, x - 1), (1, x * 3)]:
        paddle.tensor.array_write(tensor, index(position), array)
    join = paddle.tensor.manipulation.tensor_array_to_tensor
    return [
        paddle.tensor.array_read(array, index(1)),
        paddle.tensor.array_length(array),
        join(array, axis=1)[0],
        join(array, axis=0, use_stack=True)[0],
        join(array[1:3], axis=0)[0],
        join(paddle.assign(array), axis=0)[0],
    ]


def overwritten_in_a_loop(x, steps):
    total = paddle.zeros_like(x)

    def body(i):
        paddle.assign(total + x, total)
        return [i + 1]

    (i,) = paddle.static.nn.while_loop(lambda i: i < steps, body, [paddle.zeros([1], "int64")])
    return total + i.astype("float32")


def selections(x, index):
    first, _ = op("select_output", {"X": x, "Mask": paddle.zeros([1], "int32")}, {"Out": ["float32"] * 2})
    return op("select_input", {"X": [first * 2, x[:1], x + 1], "Mask": index})


traced(branch_with_two_results, x=ROWS, sign=SIGNS)
traced(chain_of_branches, x=ROWS, sign=SIGNS)
traced(early_return, x=ROWS, sign=SIGNS)
traced(branch_on_a_size, x=ROWS)
traced(counted_loop, x=ROWS, steps=STEPS)
traced(swapped_states, x=ROWS, steps=STEPS)
traced(growing_state, x=ROWS, steps=STEPS)
traced(nested_loops, x=ROWS, steps=STEPS)
traced(break_and_continue, x=ROWS, steps=STEPS)
traced(until_it_settles, x=ROWS)
traced(first_assigned_in_the_loop, x=ROWS, steps=SOME_STEPS)
traced(total_that_gains_axes, x=ROWS, steps=SOME_STEPS)
traced(list_of_steps, x=ROWS, steps=SOME_STEPS)
traced(list_of_some_rows, x=ROWS)
traced(list_that_shrinks, only=3, x=ROWS, steps=SOME_STEPS)
traced(table_filled_by_steps, x=ROWS, steps=SOME_STEPS)
traced(cache_that_starts_empty, x=ROWS, steps=SOME_STEPS)
traced(loops_inside_branches, x=ROWS, sign=SIGNS, steps=STEPS)
case("cells", Cells, exported=True, x=floats(2, (3, 5), 4), lengths=given([3, 2], [1, 5]))
case("beam_search", BeamSearch, exported=True, only=2, x=ROWS)
case("switch", switch, x=ROWS, index=given([0], [3], [9], dtype="int32"))
case("arrays", arrays, x=ROWS)
case("overwritten_in_a_loop", overwritten_in_a_loop, x=ROWS, steps=STEPS)
case("selections", selections, only=2, x=ROWS, index=given([0], [2], [1], dtype="int32"))
case("print", lambda x: paddle.static.Print(x, first_n=1, summarize=0) + 1, x=floats(2))
