import base64
import json
import re
from pathlib import Path
from xml.etree import ElementTree

from aiohttp import web

from tests.loadtest.fake_server import FakeServer

HOSTILE = "<script>alert(1)</script> [/bold] $\\x{$ \x1b[2J"


def test_two_results_in_one_self_contained_page_where_a_servers_text_stays_text(loadtest):
    async def refuse_one(number, _):
        return web.json_response({"error": HOSTILE}, status=500) if number == 20 else None

    with FakeServer(name=HOSTILE, behaviour=refuse_one, resident_mib=lambda count: 50 + count) as server:
        first = loadtest(server, "--shape x=1,3,2:5,2:5 --requests 40 --concurrency 1,2")
        Path("a.json").write_text(json.dumps(first.result), "utf-8-sig")
        second = loadtest(server, "--shape x=1,3,2:5,2:5 --requests 40 --label after --compare a.json --report r.html")
    page = Path("r.html").read_text()
    assert "[/bold]" in second.output
    assert "\x1b" not in second.output
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert page.count("<section>") == 2
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', page))
    drawings = dict(re.findall(r'<img alt="([^"]*)" src="data:image/svg\+xml;base64,([^"]*)', page))
    assert {"New shapes", "Server memory", "Latency by input size", "Sweep", "Stages of after"} <= drawings.keys()
    assert all(ElementTree.fromstring(base64.b64decode(svg)).tag.endswith("svg") for svg in drawings.values())


def test_results_are_compared_without_a_server_even_if_nothing_succeeded(loadtest):
    async def refuse(*_):
        return web.Response(status=503)

    with FakeServer(behaviour=refuse) as server:
        result = loadtest(server, "--shape x=1,3,2,2 --requests 3 --warmup 0 --verify").result
    Path("a.json").write_text(json.dumps(result))
    Path("b.json").write_text(json.dumps({**result, "levels": []}))
    Path("future.json").write_text(json.dumps({**result, "format_version": 2}))

    assert loadtest(None, "--compare a.json --compare b.json --report r.html").status == 0
    assert Path("r.html").read_text().count("no request succeeded") == 2
    refused = loadtest(None, "--compare future.json")
    assert (refused.status, "format_version" in refused.output) == (2, True)
