"""/docs, and the examples in its OpenAPI document."""

import json
import re

import pytest

from tests.support.server import Server

PICTURE_ROUTES = {
    "/v1/models/{name}/image",
    "/v1/models/{name}/picture",
    "/v1/models/{name}/document",
    "/ocr",
    "/object-detection",
}
TENSOR_ROUTES = {"/v2/models/{name}/infer", "/v1/models/{name}/versions/{version}:predict"}


def send_every_example(server, headers=None):
    """As the page would. Gives the paths that had one."""
    sent = set()
    for path, operations in server.http.get("/openapi.json", headers=headers).json()["paths"].items():
        for method, operation in operations.items():
            given = {each["name"]: each.get("example") for each in operation["parameters"] if each["in"] == "path"}
            content = operation.get("requestBody", {}).get("content", {}).get("application/json")
            bodies = [each["value"] for each in content.get("examples", {}).values()] if content else [None]
            for body in bodies if all(given.values()) else ():
                assert json.dumps(body, indent=2).count("\n") < 1000
                reply = server.http.request(method, url := path.format(**given), json=body, headers=headers)
                assert reply.status_code == 200, (url, reply.text)
                assert not re.search(rb'"errorCode":[1-9]|"status":"(?!000|alive)', reply.content), (url, reply.text)
                sent.add(path)
                if path.endswith("/unload"):
                    server.http.post(url.replace("/unload", "/load"), headers=headers)
    return sent


def test_every_example_succeeds(server):
    sent = send_every_example(server)
    assert sent >= PICTURE_ROUTES | TENSOR_ROUTES | {"/predict/ocr_system", "/v2/models/{name}/config"}
    assert not sent & {"/image-classification", "/v2/repository/models/{name}/load"}


def test_the_page_needs_no_other_host(server):
    assets = re.findall(r'(?:src|href)="(?!data:)([^"]+)"', server.http.get("/docs").text)
    assert [server.http.get(f"/{asset}").status_code for asset in assets] == [200, 200]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["shapes", "tensors"])
def test_behind_a_key_the_examples_are_for_those_who_have_it(toy_models, name):
    with Server(toy_models / name, "--model-name=private", "--model-control", env={"OARLOCK_API_KEY": "key"}) as server:
        for headers in ({}, {"authorization": "Bearer wrong"}):
            assert not re.search('private|"examples":{', server.http.get("/openapi.json", headers=headers).text)
        sent = send_every_example(server, {"authorization": "Bearer key"})
        assert sent >= TENSOR_ROUTES | {"/v2/repository/models/{name}/load"}
        assert ("/v1/models/{name}/image" in sent) == (name == "shapes")
