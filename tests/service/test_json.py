import json
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from oarlock.errors import InputError, TooLargeError
from oarlock_service.protocols import json_reader, json_writer
from oarlock_service.protocols.json_writer import write_json

QUICK = settings(max_examples=100, derandomize=True, deadline=None, database=None)
TYPES = st.sampled_from(["bool", "int64", "float64"])
AWKWARD_TEXT = st.text('"\\[]{},1 é\n', max_size=40)

read_json = partial(json_reader.read_json, reserve=lambda nbytes: None)


def plain(value):
    return json.dumps(value, default=np.ndarray.tolist)


@pytest.fixture(scope="module", autouse=True)
def small_pieces():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_reader, "PIECE", 16)
        patch.setattr(json_writer, "PIECE", 4)
        yield


@QUICK
@given(arrays.arrays(TYPES, arrays.array_shapes(max_dims=4)), AWKWARD_TEXT, st.sampled_from([None, 0, 2]))
def test_reading_in_pieces_agrees_with_the_standard_library(array, text, indent):
    document = {text: [text, {"data": array.tolist()}, {"more": array.tolist(), "n": 1}], "last": array.tolist()}
    assert plain(read_json(json.dumps(document, indent=indent).encode(), 32)) == plain(document)


@QUICK
@given(arrays.arrays(TYPES, arrays.array_shapes(min_dims=0, max_dims=4, min_side=0)), AWKWARD_TEXT)
def test_writing_in_pieces_agrees_with_the_standard_library(array, text):
    document = {text: [array, {}, [], array.T], "shape": array.shape}
    assert plain(json.loads(b"".join(write_json(document)))) == plain(document)


def test_a_long_list_comes_back_as_an_array():
    array = np.arange(60).reshape(3, 4, 5)
    np.testing.assert_array_equal(read_json(plain({"x": array}).encode(), 32)["x"], array, strict=True)


def test_a_byte_order_mark_and_crlf_change_nothing():
    text = json.dumps({"x": [[1.5] * 9] * 3}, indent=1)
    assert plain(read_json(text.replace("\n", "\r\n").encode("utf-8-sig"), 32)) == plain(json.loads(text))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"[[1,2,3,4,5,6],[1,2,3,4,5],[1,2,3,4,5,6,7]]", "one length"),
        (b"[[1,2,3,4,5,6],[1,2,3,4,5,[6]]]", "one length"),
        (b"[[1,2,3,4,5,6],[1,2,3,4,5,6]", "one length"),
        (b"[1,2,3,4,5,6,7,8,]", "one length"),
        (b"[1,2,3,4,5,6,7,8,9,null]", "null"),
        (b"[1,2,3,4,5,6,7,8,9,1e]", "not valid JSON"),
        (b'{"a": "cut short, and long enough', "not valid JSON"),
        (b"", "not valid JSON"),
        ('{"a": 1}'.encode("utf-16"), "UTF-16"),
        (b"[" * 33 + b"1" + b"]" * 33, "nested more than 32"),
        (b'{"a":' * 33 + b"1" + b"}" * 33, "nested more than 32"),
        (b"[" * 100_000, "nested more than 32"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_json_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        read_json(text, 32)


@pytest.mark.parametrize("filler", [b'"a",', b"{},", b" "])
def test_only_lists_of_numbers_may_be_long(filler, monkeypatch):
    monkeypatch.setattr(json_reader, "MAX_REST", 1000)
    with pytest.raises(TooLargeError, match="besides long lists"):
        read_json(b"[" + filler * 2000 + b"1]", 32)
    assert read_json(b"[" + b"1," * 2000 + b"1]", 32).shape == (2001,)


@pytest.mark.parametrize("unit", ["a", '"', "\\", '\\"', "é", "😀", "[1,", "\n"])
@pytest.mark.parametrize("ascii_only", [True, False])
def test_strings_may_be_long(unit, ascii_only, monkeypatch):
    monkeypatch.setattr(json_reader, "MAX_REST", 1000)
    document = {"a": ["x" + unit * 2000, 1], unit * 2001: "b"}
    assert read_json(json.dumps(document, ensure_ascii=ascii_only).encode(), 4) == document
