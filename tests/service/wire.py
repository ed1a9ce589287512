"""Requests at the level of the socket: sent now, in part or whole, and answered later."""

import http.client
import json

import numpy as np

from tests.support.server import binary_request, read_outputs, wait_until

TYPES = ["bool", "int8", "uint8", "int16", "int32", "int64", "float16", "float32", "float64"]


def row(*values):
    return {"x": np.array([values], np.float32)}


def tensor(data=(1, 2), shape=(1, 2), name="x", datatype="FP32", **rest):
    return {"name": name, "datatype": datatype, "shape": shape, "data": data, **rest}


def assert_refused(reply, status, *phrases):
    assert (reply.status_code, reply.headers["content-type"]) == (status, "application/json"), reply.text
    for phrase in phrases:
        assert phrase in reply.json()["error"]


class Pending:
    """A request that is on its way. `withhold` keeps back the end of its body until `finish`."""

    def __init__(self, server, model, inputs, withhold=0, headers=None, **parameters):
        body, own = binary_request(inputs, **parameters)
        lines = {"Host": "localhost", "Content-Length": len(body), **own, **(headers or {})}
        head = f"POST /v2/models/{model}/infer HTTP/1.1\r\n" + "".join(f"{k}: {v}\r\n" for k, v in lines.items())
        cut = max(len(body) - withhold, 0)
        self._rest = body[cut:]
        self.socket = server.connect()
        self.socket.sendall(head.encode() + b"\r\n" + body[:cut])

    def finish(self):
        self.socket.sendall(self._rest)
        return self

    def reply(self):
        """The status, the headers, and the outputs or the error's text."""
        with self.socket, http.client.HTTPResponse(self.socket) as response:
            response.begin()
            body = response.read()
        content = read_outputs(body, response.headers) if response.status == 200 else json.loads(body)["error"]
        return response.status, response.headers, content

    def answer(self):
        status, _, outputs = self.reply()
        assert status == 200, outputs
        return next(iter(outputs.values())).tolist()


def occupy(server, script, model, inputs=None):
    """Start a run that holds a worker until `script.release()`."""
    count = len(script.events())
    script.hold()
    running = Pending(server, model, inputs or row(0))
    script.wait_for_events(count + 1)
    return running


def enqueue(server, model, inputs, **options):
    """Returns once the request waits in the queue, so that their order is known."""
    depth = server.metric("oarlock_queue_depth")
    pending = Pending(server, model, inputs, **options)
    wait_until(lambda: server.metric("oarlock_queue_depth") > depth, what="the request to be queued")
    return pending
