"""Matrix products, softmax and attention."""

import paddle.nn.functional as F

from tests.cases.language import case, floats, op, weight

case("linear", lambda x: F.linear(x, weight(7, 19), weight(19)), x=floats((2, 1), (5, 3), 7))
case("mul", lambda x: op("mul", {"X": x, "Y": weight(12, 5)}, x_num_col_dims=2), x=floats((2, 1), 2, 3, 4), only=2)
