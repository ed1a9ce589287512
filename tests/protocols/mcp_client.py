"""Runs in paddleocr-mcp's environment, and prints what its `ocr` tool answers: mcp_client.py URL FILE..."""

import asyncio
import json
import sys
from pathlib import Path

from fastmcp import Client
from fastmcp.client.transports import StdioTransport


async def ask(url, files):
    environment = {
        "PADDLEOCR_MCP_PPOCR_SOURCE": "self_hosted",
        "PADDLEOCR_MCP_SELF_HOSTED_BASE_URL": url,
        "PADDLE_PDX_DISABLE_MODEL_SOURCE_CHECK": "True",
        "FASTMCP_CHECK_FOR_UPDATES": "off",
        "HOME": str(Path(files[0]).parent),
    }
    async with Client(StdioTransport(str(Path(sys.executable).with_name("paddleocr_mcp")), [], environment)) as client:
        replies = [await client.call_tool("ocr", {"input_data": file, "output_mode": "detailed"}) for file in files]
        return [json.loads(reply.content[0].text) for reply in replies]


print(json.dumps(asyncio.run(ask(sys.argv[1], sys.argv[2:]))))
