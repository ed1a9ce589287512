"""PIR's layout and attribute types. The recorded cases cover its ops."""

import json
import math
from pathlib import Path

import pytest

from oarlock.formats.files import is_model_folder
from oarlock.formats.pir import parse_pir

VECTOR = {"#": "0.t_dtensor", "D": [{"#": "0.t_f32"}, [-1], "NCHW", [], 0]}


def op(name, operands=(), results=(), type_=VECTOR, /, **attributes):
    typed = {key: {"#": "0.a_str", "D": it} if isinstance(it, str) else it for key, it in attributes.items()}
    return {
        "#": name,
        "A": [{"N": key, "AT": attribute} for key, attribute in typed.items()],
        "I": [{"%": number} for number in operands],
        "O": [{"%": number, "TT": type_} for number in results],
    }


def fetch(number, name, column):
    return op("1.fetch", [number], [100 + column], name=name, col={"#": "0.a_i32", "D": column})


def regions(*ops):
    return [{"blocks": [{"args": [], "ops": list(ops)}]}]


def document(*ops):
    return {"base_code": {"magic": "pir", "version": 1}, "program": {"regions": regions(*ops)}}


X = op("1.data", [], [1], name="x")
ABSOLUTE = document(X, op("1.abs", [1], [2]), fetch(2, "y", 0))


@pytest.mark.parametrize(
    ("attribute", "value"),
    [
        ({"#": "0.a_bool", "D": True}, True),
        ({"#": "0.a_i64", "D": 2**62 + 1}, 2**62 + 1),
        ({"#": "0.a_index", "D": 3}, 3),
        ({"#": "0.a_f32", "D": 0.5}, 0.5),
        ({"#": "0.a_f64", "VD": "-INF"}, -math.inf),
        ({"#": "0.a_array", "D": [{"#": "0.a_f32", "VD": "INF"}, {"#": "0.a_f32", "D": 1.0}]}, (math.inf, 1.0)),
        ({"#": "0.a_c64", "D": [1.0, 2.0]}, (1.0, 2.0)),
        ({"#": "0.a_type", "D": {"#": "0.t_i32"}}, "int32"),
        ({"#": "0.a_tensorname", "D": "w"}, "w"),
        ({"#": "1.a_intarray", "D": [2, -1]}, (2, -1)),
        ({"#": "1.a_scalar", "D": ["int64", 7]}, 7),
        ({"#": "1.a_dtype", "D": "float16"}, "float16"),
        ({"#": "1.a_layout", "D": "NHWC"}, "NHWC"),
        ({"#": "1.a_place", "D": [1, 0, ""]}, (1, 0, "")),
    ],
)
def test_attribute_types(attribute, value):
    program = parse_pir(Path("model.json"), json.dumps(document(op("1.any", it=attribute))).encode())
    assert program.body.ops[0].attributes == {"it": value}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_file_that_an_editor_has_saved(tmp_path, run, encoding, order):
    text = json.dumps(dict([*ABSOLUTE.items()][::order]), indent=4).replace("\n", "\r\n")
    (tmp_path / "anything.json").write_bytes(text.encode(encoding))
    assert is_model_folder(tmp_path)
    assert run(tmp_path, x=[-2]) == {"y": [2]}


def test_outputs_follow_their_columns_and_lists_come_apart(tmp_path, run):
    pair = op("0.combine", [1, 2], [3], {"#": "0.t_vec", "D": [VECTOR, VECTOR]})
    second = op("0.slice", [3], [4], index={"#": "0.a_i32", "D": 1})
    program = document(X, op("1.abs", [1], [2]), pair, second, fetch(4, "a", 1), fetch(1, "b", 0))
    (tmp_path / "model.json").write_text(json.dumps(program))
    assert list(run(tmp_path, x=[-2]).items()) == [("b", [-2]), ("a", [2])]


def test_an_op_in_place_changes_its_operand(tmp_path, run):
    program = document(X, op("1.abs", [1], [2]), op("1.sqrt_", [2], [3]), op("1.sqrt_", [3], [4]), fetch(2, "y", 0))
    (tmp_path / "model.json").write_text(json.dumps(program))
    assert run(tmp_path, x=[-16]) == {"y": [2]}


@pytest.mark.parametrize("weights", ["model.pdiparams", "model.pdparams"])
def test_an_unrecognisable_program_is_known_by_its_weights(tmp_path, refusal, weights):
    (tmp_path / "model.json").touch()
    (tmp_path / weights).write_bytes(bytes(20))
    assert "model.json is damaged: it is empty" in refusal(tmp_path)


def nested(depth):
    return {**op("1.if", [1]), "regions": regions(nested(depth - 1))} if depth else X


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (json.dumps(ABSOLUTE)[:-5], "cut short"),
        ('{"base_code": {}, "program": []}', "not laid out as a Paddle program"),
        ('{"base_code": ' + "[" * 100_000, "is not JSON"),
        (json.dumps(document(nested(17))), "nested more than 16 deep"),
        (json.dumps(document(X, fetch(9, "y", 0))), "nothing writes %9"),
    ],
    ids=["cut", "layout", "brackets", "blocks", "dangling"],
)
def test_damaged_files(tmp_path, refusal, text, cause):
    (tmp_path / "model.json").write_text(text)
    assert cause in refusal(tmp_path)
