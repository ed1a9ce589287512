"""Seeded bad requests against the real engine: none may get a 500, and a good request must work after each."""

import gzip
import json

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from hypothesis_jsonschema import from_schema

from tests.service.pictures import sample
from tests.support.server import LENGTH_HEADER, binary_request

INFER = "/v2/models/shapes/infer"
GOOD = {"image": sample()[..., ::4, ::4].copy()}
TINY = {"name": "image", "datatype": "FP32", "shape": [1, 3, 1, 1], "data": [0, 0.5, 1]}
VALID = {
    INFER: {
        "id": "1",
        "parameters": {"timeout": 10**7, "binary_data_output": False},
        "inputs": [{**TINY, "parameters": {}}],
        "outputs": [{"name": "boxes", "parameters": {"binary_data": True}}],
    },
    "/v1/models/shapes:predict": {"instances": [{"image": [[[0]], [[0.5]], [[1]]]}], "signature_name": ""},
    "/v2/repository/index": {"ready": True},
}
EDGES = st.sampled_from([0, 1, -1, 3, 2**31, 2**63 - 1, 2**64, 10**400, 1e39, np.nan, "", "\ud800", "FP16", [], [[]]])
VALUES = st.recursive(
    EDGES | st.none() | st.booleans() | st.floats() | st.text(max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["name", "b64", "image"]), inner),
    max_leaves=5,
)


@pytest.fixture(params=[15, pytest.param(200, marks=pytest.mark.slow)])
def examples(request):
    options = {"derandomize": True, "deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
    return settings(max_examples=request.param, phases=[Phase.generate], **options)


@pytest.fixture(scope="module")
def survives(demo):
    expected = demo.infer("shapes", GOOD)["boxes"]

    def post(path, body, headers=None):
        reply = demo.http.post(path, content=body, headers=headers)
        assert reply.status_code < 500, reply.text
        assert reply.status_code == 200 or reply.json().get("error") or reply.json()["errorMsg"]
        np.testing.assert_array_equal(demo.infer("shapes", GOOD)["boxes"], expected)
        return reply

    return post


def replace_somewhere(data, value):
    """A copy with one part replaced or removed."""
    if not (isinstance(value, dict | list) and value and data.draw(st.integers(0, 7))):
        return data.draw(VALUES)
    copy = value.copy()
    key = data.draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    if data.draw(st.integers(0, 9)):
        copy[key] = replace_somewhere(data, value[key])
    else:
        del copy[key]
    return copy


def test_bodies_drawn_from_the_openapi_schema(demo, survives, examples):
    paths = demo.http.get("/openapi.json").json()["paths"]
    contents = {path: item.get("post", {}).get("requestBody", {}).get("content", {}) for path, item in paths.items()}
    bodies = {
        path.format(name="shapes", version=1): from_schema(content["application/json"]["schema"])
        for path, content in contents.items()
        if "application/json" in content
    }
    assert VALID.keys() <= bodies.keys()

    @examples
    @given(st.sampled_from(list(bodies)), st.data())
    def check(path, data):
        survives(path, json.dumps(data.draw(bodies[path])))

    check()


@pytest.mark.parametrize("path", VALID)
def test_valid_bodies_with_one_part_changed(survives, examples, path):
    assert survives(path, json.dumps(VALID[path])).status_code == 200

    @examples
    @given(st.data())
    def check(data):
        survives(path, json.dumps(replace_somewhere(data, VALID[path])))

    check()


def test_damaged_binary_framing(survives, examples):
    body, headers = binary_request({"image": np.ones((1, 3, 2, 2), np.float32)})
    right, places = int(headers[LENGTH_HEADER]), st.integers(0, len(body))
    lengths = st.just(right) | places | st.sampled_from([-1, 10**30, "1e3", "0x10", "+5", ""])

    @examples
    @given(lengths, places, st.integers(0, 9), st.binary(max_size=9), st.sampled_from(["", "before", "after"]))
    def check(length, start, removed, added, compress):
        whole = gzip.compress(body, mtime=0) if compress == "before" else body
        damaged = whole[:start] + added + whole[start + removed :]
        coding = {"Content-Encoding": "gzip"} if compress else {}
        survives(
            INFER, gzip.compress(damaged) if compress == "after" else damaged, {LENGTH_HEADER: str(length), **coding}
        )

    check()


def test_hostile_shapes_and_values(survives, examples):
    sides = st.sampled_from([0, 1, 2, 3, 33])
    shapes = st.tuples(sides, st.just(3), sides, sides) | st.lists(sides, max_size=4)

    @examples
    @given(shapes, st.sampled_from([np.nan, np.inf, -np.inf, 3e38, 1e-45, 0]))
    def check(shape, value):
        survives(INFER, *binary_request({"image": np.full(shape, value, np.float32)}))

    check()
