"""Runs in KServe's own environment, and prints what its client saw: kserve_grpc_client.py ADDRESS IMAGE.npy"""

import asyncio
import json
import sys

import numpy as np
from kserve import InferenceGRPCClient, InferInput, InferRequest


async def ask(address, image):
    async with InferenceGRPCClient(address) as client:
        probes = await client.is_server_live(), await client.is_server_ready(), await client.is_model_ready("shapes")
        seen = {"probes": probes}
        for form in ("raw", "typed"):
            tensor = InferInput("input-0", list(image.shape), "FP32")
            tensor.set_data_from_numpy(image, binary_data=form == "raw")
            reply = await client.infer(InferRequest("shapes", [tensor]))
            seen[form] = reply.get_output_by_name("boxes").as_numpy().tolist()
    return seen


print(json.dumps(asyncio.run(ask(sys.argv[1], np.load(sys.argv[2])))))
