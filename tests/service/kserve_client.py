"""Runs in KServe's own environment, and prints what its client saw: kserve_client.py URL IMAGE.npy"""

import asyncio
import json
import sys

import httpx
import numpy as np
from kserve import InferenceRESTClient, InferInput, InferRequest, RESTConfig
from kserve.protocol.infer_type import RequestedOutput


async def ask(url, image):
    v1, v2 = InferenceRESTClient(), InferenceRESTClient(RESTConfig(protocol="v2"))
    seen = {"probes": []}
    for client in (v1, v2):
        seen["probes"] += [await client.is_server_live(url), await client.is_model_ready(url, "shapes")]
        seen["probes"].append(await v2.is_server_ready(url))

    reply = await v1.infer(url, {"instances": image.tolist()}, model_name="shapes")
    seen["v1"] = reply["predictions"][0]["boxes"]
    for form, name, output in [("v2 binary", "image", "boxes"), ("v2 json", "input-0", "output-0")]:
        tensor = InferInput(name, list(image.shape), "FP32")
        tensor.set_data_from_numpy(image, binary_data=form == "v2 binary")
        wanted = [RequestedOutput(output, {"binary_data": form == "v2 binary"})]
        reply = await v2.infer(url, InferRequest("shapes", [tensor], request_outputs=wanted), model_name="shapes")
        seen[form] = reply.get_output_by_name(output).as_numpy().tolist()
    try:
        await v1.infer(url, {"instances": [1]}, model_name="missing")
    except httpx.HTTPStatusError as error:
        seen["error"] = str(error)
    return seen


print(json.dumps(asyncio.run(ask(sys.argv[1], np.load(sys.argv[2])))))
