import base64
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
from aiohttp import web

from oarlock_service.loadtest.stored import named_apart, read_result
from tests.loadtest.fake_server import FakeServer
from tests.loadtest.reports import headline

# Written by version 0.1.0, with --concurrency 1,4 --max-p99 25. Never write it anew.
STORED = Path(__file__).with_name("stored") / "format-1.json"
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


def test_a_result_of_the_first_release_opens_whole(loadtest):
    stored, opened = json.loads(STORED.read_text()), read_result(STORED).model_dump(mode="json", exclude_unset=True)
    assert [level.pop("missed", None) for level in opened["levels"]] == [None, ["an objective was missed"]]
    assert opened == stored

    with FakeServer(name="oarlock") as server:
        outcome = loadtest(
            server, f"--shape x=1,3,2,2 --requests 3 --compare {STORED} --target-rate 500 --report r.html"
        )
    assert outcome.status == 0
    assert all(finding["text"] in outcome.output for finding in stored["findings"])
    assert "oarlock (format-1):" in outcome.output
    assert "oarlock (result):" in outcome.output
    # Its p99 comes from 24 answers, and its finding on new shapes is "too few to be sure".
    assert headline("r.html")[0] == {
        "requests/s within the objectives": "164.7",
        "p99": "not judged",
        "new shape": "not judged",
        "memory growth": "+0 MiB",
        "replicas for 500/s": "6",
    }


def test_the_headline_passes_over_a_faster_level_that_missed_the_objective(loadtest):
    stored = json.loads(STORED.read_text())
    stored["levels"][1]["throughput"] = 900
    Path("a.json").write_text(json.dumps(stored))
    outcome = loadtest(None, "--compare a.json --report r.html")
    assert headline("r.html")[0]["requests/s within the objectives"] == "164.7"
    assert re.search(r"164\.7 [-\d. ]+ met concurrency 4 24 0 900\.0 [-\d. ]+ missed", outcome.output)
    assert Path("r.html").read_text().count('<tr class="is-missed">') == 1


@pytest.mark.parametrize(
    ("labels", "paths", "names"),
    [
        ("a b", ["x.json", "y.json"], "a, b"),
        ("a a b", ["x.json", None, "y.json"], "a (x), a (new), b"),
        ("a a", ["old/x.json", "new/x.json"], "a (old/x.json), a (new/x.json)"),
        ("a a", ["x.json", "x.json"], "a (1), a (2)"),
    ],
)
def test_compared_results_have_different_names(labels, paths, names):
    results = [read_result(STORED).model_copy(update={"label": label}) for label in labels.split()]
    assert ", ".join(each.label for each in named_apart(results, [path and Path(path) for path in paths])) == names
