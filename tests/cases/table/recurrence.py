"""Recurrent layers, on padded and on ragged sequences."""

from paddle import nn

from tests.cases.language import case, floats, given, op, weight

N, T = (3, 1), (5, 2)
LENGTHS = given([2, 5, 1], [2])
ROWS, LOD = (8, 3), ([0, 2, 7, 8], [0, 3])
FLOAT = "float32"


class Layers(nn.Layer):
    """Runs each layer with and without the lengths."""

    def __init__(self, *layers):
        super().__init__()
        self.layers = nn.LayerList(layers)

    def forward(self, x, lengths):
        return [[layer(x), layer(x, sequence_length=lengths)] for layer in self.layers]


class Resumed(nn.Layer):
    def __init__(self):
        super().__init__()
        self.lstm, self.gru = nn.LSTM(4, 3, 2, time_major=True), nn.GRU(4, 3, direction="bidirect", time_major=True)

    def forward(self, x, hidden, cell):
        return self.lstm(x, (hidden, cell)), self.gru(x, hidden)


for name, layers in {
    "lstm": lambda: Layers(nn.LSTM(4, 3, 2, "bidirect", dropout=0.5), nn.LSTM(4, 17)),
    "gru": lambda: Layers(nn.GRU(4, 3, 2, "bidirect")),
    "simple": lambda: Layers(nn.SimpleRNN(4, 3, 2), nn.SimpleRNN(4, 5, direction="bidirect", activation="relu")),
}.items():
    case(name, layers, x=floats(N, T, 4), lengths=LENGTHS, exported=True)
case("resumed", Resumed, x=floats(T, N, 4), hidden=floats(2, N, 3), cell=floats(2, N, 3), exported=True)


def _lstm(x, bias, state, **settings):
    outputs = dict.fromkeys(("Hidden", "Cell", "BatchGate", "BatchCellPreAct"), FLOAT)
    return op("lstm", {"Input": x, "Weight": weight(3, 12), "Bias": weight(1, bias), **state}, outputs, **settings)[:2]


case(
    "ragged_lstm",
    lambda x, hidden, cell: [
        _lstm(x, 21, {}),
        _lstm(x, 12, {"H0": hidden, "C0": cell}, use_peepholes=False, is_reverse=True),
        _lstm(x, 21, {}, gate_activation="tanh", cell_activation="identity", candidate_activation="relu"),
    ],
    x=floats(ROWS, 12, lod=LOD),
    hidden=floats(N, 3),
    cell=floats(N, 3),
    only=2,
)
case(
    "gru_unit",
    lambda x, hidden: [
        op(
            "gru_unit",
            {"Input": x, "HiddenPrev": hidden, "Weight": weight(3, 9), "Bias": weight(1, 9)},
            dict.fromkeys(("Hidden", "Gate", "ResetHiddenPrev"), FLOAT),
            **settings,
        )[0]
        for settings in ({}, {"origin_mode": True, "activation": 3})
    ],
    x=floats(N, 9),
    hidden=floats(N, 3),
    only=2,
)
