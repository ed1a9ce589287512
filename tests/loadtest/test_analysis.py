"""The arithmetic, on made-up measurements."""

import numpy as np
import pytest

from oarlock_service.loadtest import analysis, findings
from oarlock_service.loadtest.clients.base import ServerAnswer
from oarlock_service.loadtest.clients.http import HttpContent, read_outputs
from oarlock_service.loadtest.metrics import Scrape, parse_scrape
from oarlock_service.loadtest.queries import Query
from oarlock_service.loadtest.samples import Samples
from oarlock_service.loadtest.verify import difference
from tests.support.server import LENGTH_HEADER, binary_request


def in_turn(*requests, late=0):
    """Samples of (size, milliseconds), sent one after the other."""
    samples, now = Samples(), 0
    for size, ms in requests:
        samples.add(Query(((size,),), size), ServerAnswer(), now - late, now, now + ms / 1e3)
        now += ms / 1e3
    return samples


def test_percentiles_are_exact():
    times = np.random.default_rng(0).permutation(1000) + 1
    level = analysis.level(in_turn(*((1, ms) for ms in times)), "closed", 1, seconds=10, cpu_seconds=1)
    expected = {"mean": 500.5, "p50": 500, "p90": 900, "p95": 950, "p99": 990, "p99_9": 999, "max": 1000}
    assert level.latency_ms.model_dump() == expected
    assert sum(band.count for band in level.over_time) == 1000


def test_latency_by_size():
    level = analysis.level(in_turn(*[(10, 1), (40, 4), (20, 2)] * 20), "closed", 1, 1, 0)
    assert [(band.at, band.p50, band.count) for band in level.by_size] == [(10, 1, 20), (20, 2, 20), (40, 4, 20)]


@pytest.mark.parametrize(("late", "cpu", "blamed"), [(0, 0.3, False), (0, 0.9, True), (0.05, 0.3, True)])
def test_latency_counts_from_when_a_request_was_due_and_the_tester_owns_up(late, cpu, blamed):
    level = analysis.level(in_turn((1, 5), late=late), "open", 1, seconds=1, cpu_seconds=cpu)
    assert level.latency_ms.p50 == 5 + late * 1e3
    assert bool(list(findings._tester([level]))) == blamed


def test_large_shapes_are_not_mistaken_for_slow_new_ones():
    rng = np.random.default_rng(0)
    sizes = [*rng.integers(50, 80, 60), *rng.integers(1, 80, 400)]
    cost = analysis.new_shapes(in_turn(*((size, size * rng.uniform(0.9, 1.1)) for size in sizes)), warm=[])
    assert cost.ratio == pytest.approx(1, abs=0.03)
    assert findings._new_shapes(cost).verdict == "ok"


def test_a_small_cache_does_not_hide_the_cost_of_a_new_shape():
    first_and_prompt_repeat = [request for size in range(20) for request in ((size, 30), (size, 10))]
    evicted = [(size, 30) for size in range(60)] * 3
    cost = analysis.new_shapes(in_turn(*first_and_prompt_repeat, *evicted), warm=[hash(((0,),))])
    assert (cost.shapes, cost.slower, cost.ratio) == (19, 19, 3)


@pytest.mark.parametrize(
    ("mib", "words"),
    [
        (np.linspace(100, 200, 30), "a leak"),
        ([100, 200], "a leak"),
        (np.linspace(100, 400, 30).clip(max=200), "levelled off"),
        ([100, *[300, 101] * 10], "is flat"),
        ([100, 90], "is flat"),
    ],
)
def test_the_trend_of_memory(mib, words):
    memory = analysis.memory([Scrape(at, value * 2**20) for at, value in enumerate(mib)])
    assert words in findings._memory(memory).text


def test_stages_of_oarlock_and_of_kserve_are_read_for_one_model():
    text = """\
# TYPE process_resident_memory_bytes gauge
process_resident_memory_bytes 1.5e+08
oarlock_children_resident_bytes 5e7
process_cpu_seconds_total 4
oarlock_children_cpu_seconds_total 3
oarlock_build_info{device="cuda:0",version="1"} 1.0
oarlock_request_seconds_sum{model="m",size="1MiB"} 9
oarlock_stage_seconds_bucket{le="0.1",model="m",stage="queue"} 2
oarlock_stage_seconds_count{model="m",stage="queue"} 2
oarlock_stage_seconds_sum{model="m",stage="queue"} 0.5
oarlock_stage_seconds_sum{model="other",stage="queue"} 7
request_predict_seconds_sum{model_name="m"} 3
request_explain_seconds_sum{model_name="m"} NaN
"""
    scrape = parse_scrape(text, "m", at=1)
    assert (scrape.resident_bytes, scrape.cpu_seconds, scrape.cores, scrape.device) == (2e8, 7, None, "cuda:0")
    assert (scrape.stage_seconds, scrape.stage_counts) == ({"queue": 0.5, "predict": 3}, {"queue": 2})


@pytest.mark.parametrize(
    ("under_load", "found"),
    [
        ([1000.01, np.nan], None),
        ([1001, np.nan], "1 of 2 values of y differ"),
        ([1000, 0], "1 of 2 values of y differ"),
        ([1000], "y has the shape [1] under load, [2] alone"),
    ],
)
def test_binary_answers_may_differ_by_rounding_only(under_load, found):
    def reply(values):
        body, headers = binary_request({"n": np.arange(3), "y": np.array(values, np.float32)})
        return read_outputs(HttpContent(body.replace(b'{"inputs": ', b'{"outputs":'), headers[LENGTH_HEADER]))

    assert difference(reply(under_load), reply([1000, np.nan])) == found
