from tests.support.server import ROOT, Server


def test_counts_equal_the_servers_own(loadtest):
    with Server(ROOT / "models/shapes", "--model-name", "m") as server:
        outcome = loadtest(server, "--shape image=1:2,3,32:96:16,32:96:16 --requests 60 --concurrency 4 --verify")
        counted = server.metric("oarlock_requests_total", model="m", status="200")
        pictures = loadtest(server, "--drawn-pictures --requests 6 --verify")
    assert (pictures.status, pictures.level["succeeded"], pictures.result["encoding"]) == (0, 6, "pictures")
    result = outcome.result
    assert (outcome.status, result["encoding"], outcome.level["succeeded"]) == (0, "binary", 60)
    assert counted == result["warmup_requests"] + 60 + result["verification"]["checked"]
    assert {"queue", "compute"} <= {stage["name"] for stage in result["stages"]}
    assert result["memory"]["start_mib"] > 10
    assert outcome.level["server_cpu_seconds"] > 0
    assert result["server_workers"] == result["server_cores"] >= 1
    assert outcome.level["server_cores_awaited"] is not None
