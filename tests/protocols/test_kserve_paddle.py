"""--compat kserve-paddle."""

import uuid

import numpy as np
import pytest
from typer.testing import CliRunner

from oarlock_service.cli import app
from tests.service.pictures import DEMO, assert_finds_the_shapes, blank, sample
from tests.support.server import Server


@pytest.fixture(scope="module")
def kserve():
    arguments = "--model_name=first", f"--model_dir=file://{DEMO}", "--http_port=0", "--model_name", "signs"
    with Server("--compat", "kserve-paddle", *arguments) as server:
        yield server


def post(server, data, datatype, **more):
    tensor = {"name": "anything", "datatype": datatype, "shape": data.shape, "data": data.ravel().tolist()}
    return server.http.post("/v2/models/signs/infer", json={"inputs": [tensor], **more})


def test_any_name_and_type_give_the_first_output_and_an_id(kserve):
    reply = post(kserve, sample(), "FP64").json()
    (output,) = reply["outputs"]
    assert (output["name"], output["datatype"], uuid.UUID(reply["id"]).version) == ("output-0", "FP32", 4)
    assert_finds_the_shapes(np.reshape(output["data"], output["shape"]))


@pytest.mark.parametrize("dtype", ["float64", "float16", "uint8", "int64"])
def test_binary_tensors_are_converted(kserve, dtype):
    image = sample().round()
    found = kserve.infer("signs", {"x": image.astype(dtype)})["output-0"]
    assert len(found) and np.array_equal(found, kserve.infer("signs", {"image": image})["output-0"])


def test_what_a_request_names_still_holds(kserve):
    reply = post(kserve, blank(), "INT32", id="mine", outputs=[{"name": "counts"}]).json()
    assert (reply["id"], [(each["name"], each["data"]) for each in reply["outputs"]]) == ("mine", [("counts", [0])])
    assert "cannot hold" in kserve.post_tensors("signs", {"x": blank().astype(float) * 1e300}).json()["error"]
    assert "must be FP32, not 'FP8'" in post(kserve, blank(), "FP8").json()["error"]


@pytest.mark.parametrize("key", ["instances", "inputs"])
def test_predictions_are_the_first_output_whole(kserve, key):
    reply = kserve.http.post("/v1/models/signs:predict", json={key: sample().tolist()}).json()
    assert_finds_the_shapes(np.array(reply.pop("predictions")))
    assert reply == {}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--model_name=a"], "needs --compat"),
        (["--model_dir=a"], "needs --compat"),
        (["--http_port=1"], "needs --compat"),
        (["a", "--model_dir=b", "--compat=kserve-paddle"], "either PATH or"),
    ],
)
def test_its_arguments_are_for_it_alone(arguments, cause):
    result = CliRunner().invoke(app, ["serve", *arguments], env={"COLUMNS": "200"})
    assert (result.exit_code, cause in result.output) == (2, True), result.output
