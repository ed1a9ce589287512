"""How many replicas: the arithmetic on made-up results, and its way from a server's metrics to the terminal."""

from pathlib import Path

import pytest
import yaml

from oarlock_service.loadtest.sizing import cpu_findings, with_sizing
from oarlock_service.loadtest.stored import read_result
from tests.loadtest.fake_server import FakeServer

STORED = read_result(Path(__file__).with_name("stored") / "format-1.json")


def level(load, throughput, awaited=0.0, **more):
    """Of a server whose requests cost 20 ms of CPU."""
    use = {"server_cpu_seconds": 0.02, "server_cores_used": throughput * 0.02, "server_cores_awaited": awaited}
    counts = {"requests": 500, "succeeded": 500, "server_requests": 500}
    return STORED.levels[0].model_copy(update={"load": load, "throughput": throughput, **use, **counts, **more})


def result(*levels, **more):
    return STORED.model_copy(update={"levels": [*levels], "server_cores": 2, "server_workers": 2, **more})


def sized(result, target=130):
    result = with_sizing(result, target)
    return result.sizing, result.findings[-1]


def test_a_starved_server_is_named_and_needs_no_more_replicas_than_one_with_its_cores():
    healthy, starved = result(level(4, 98, awaited=1.5)), result(level(4, 29, awaited=2.5))
    assert [(each.verdict, "no CPU to spare" in each.text) for each in cpu_findings(healthy)] == [("note", True)]
    assert [(each.verdict, "short of CPU" in each.text) for each in cpu_findings(starved)] == [("warning", True)]
    assert [(sizing.replicas, said.verdict) for sizing, said in map(sized, [healthy, starved])] == [
        (3, "ok"),
        (3, "warning"),
    ]


def test_several_starved_levels_get_one_warning():
    (said,) = cpu_findings(result(level(2, 40, awaited=2.5), level(4, 29, awaited=2.5)))
    assert said.text.startswith("At concurrency 4,") and "also short at concurrency 2." in said.text


def test_cores_that_a_server_had_no_use_for_are_not_counted_as_capacity():
    sizing, said = sized(result(level(2, 60, awaited=0.05), level(4, 59), server_cores=64))
    assert (sizing.replica_rate, sizing.values["resources"]["requests"]["cpu"], said.verdict) == (60, 2, "ok")


def test_cpu_time_says_nothing_of_a_gpus_capacity():
    sizing, _ = sized(result(level(4, 29, awaited=2.5), server_device="cuda:0"))
    assert (sizing.replica_rate, sizing.values["gpu"]) == (29, {"enabled": True})


def test_a_level_that_missed_the_objectives_is_no_capacity():
    sizing, said = sized(result(level(1, 40), level(8, 99, missed=["too slow"])))
    assert (sizing.replica_rate, sizing.replicas, said.verdict) == (40, 6, "ok")


def test_a_load_that_did_not_fill_the_server_gives_an_upper_bound():
    _, said = sized(result(level(1, 10)))
    assert (said.verdict, "Fewer may do" in said.text) == ("warning", True)


@pytest.mark.parametrize(("peak_mib", "limit"), [(80, "1024Mi"), (1024, "1536Mi"), (1025, "1792Mi")])
def test_memory_is_half_as_much_again_as_the_peak(peak_mib, limit):
    sizing, _ = sized(result(level(4, 98), memory=STORED.memory.model_copy(update={"peak_mib": peak_mib})))
    assert sizing.values["resources"] == {"requests": {"cpu": 2, "memory": limit}, "limits": {"memory": limit}}


@pytest.mark.parametrize(
    ("unfit", "words"),
    [
        (result(level(4, 98, missed=["too slow"])), "no level"),
        (result(level(4, 98), interrupted=True), "did not run to its end"),
        (result(level(4, 98, server_requests=250)), "one replica among several"),
        (result(level(4, 98, server_requests=900)), "other clients"),
    ],
)
def test_no_count_is_given_from_a_test_that_cannot_support_one(unfit, words):
    sizing, said = sized(unfit)
    assert (sizing, said.verdict, words in said.text) == (None, "warning", True)


def test_a_target_rate_sweeps_to_twice_the_workers_and_prints_values(loadtest):
    def metrics(count):
        cpu = 5 + 0.01 * min(count, 20) + 0.03 * max(count - 20, 0)
        return {"process_cpu_seconds_total": cpu, "oarlock_workers": 3, "oarlock_cores": 3}

    with FakeServer(resident_mib=lambda _: 1000, metrics=metrics) as server:
        outcome = loadtest(server, "--shape x=1,3,2,2 --requests 10 --warmup 10 --target-rate 5000")
    costs = {level["load"]: level["server_cpu_seconds"] for level in outcome.result["levels"]}
    assert costs == {1: 0.01, 3: 0.03, 6: 0.03}
    assert (outcome.result["server_cores"], outcome.result["server_workers"]) == (3, 3)
    values = outcome.result["sizing"]["values"]
    assert values["resources"]["requests"] == {"cpu": 3, "memory": "1536Mi"}
    assert yaml.safe_load(outcome.printed.partition("# Values for the Helm chart")[2]) == values
