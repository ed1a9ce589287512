"""Runs in KServe's own environment, and prints what its client saw: kserve_client.py URL COMPAT_URL PICTURE"""

import asyncio
import base64
import json
import sys
from pathlib import Path

import numpy as np
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig


async def ask(url, compat_url, file):
    v1, v2 = InferenceRESTClient(), InferenceRESTClient(RESTConfig(protocol="v2"))
    text = base64.b64encode(file).decode()
    seen = {"v1": (await v1.infer(url, {"instances": [{"b64": text}]}, model_name="shapes"))["predictions"][0]}
    for form, element in [("v2 binary", file), ("v2 json", text)]:
        tensor = InferInput("input-0", [1], "BYTES")
        tensor.set_data_from_numpy(np.array([element], object), binary_data=form == "v2 binary")
        request = InferRequest("shapes", [tensor], parameters={"binary_data_output": form == "v2 binary"})
        reply = await v2.infer(url, request, model_name="shapes")
        seen[form] = json.loads(reply.get_output_by_name("output").as_numpy()[0])

    tensor = InferInput("input-0", [1, 3, 32, 32], "FP64")
    tensor.set_data_from_numpy(np.ones((1, 3, 32, 32)), binary_data=False)
    reply = await v2.infer(compat_url, InferRequest("shapes", [tensor]), model_name="shapes")
    return {"pictures": seen, "compat": [(output.name, output.shape) for output in reply.outputs]}


print(json.dumps(asyncio.run(ask(sys.argv[1], sys.argv[2], Path(sys.argv[3]).read_bytes()))))
