import json
import math
import re

import httpx
import numpy as np
import pytest
import yaml

from tests.deploy.kubelet import API_KEY, start_pod
from tests.deploy.tools import EVERYTHING, free_port, pod_of, render, run, running, tool
from tests.support.server import ROOT, binary_request, wait_until

pytestmark = pytest.mark.slow
LABELS = 'namespace="models",job="oarlock",pod="a"'
REQUESTS, LATENCY = 'oarlock_requests_total{$,status="%d"}', 'oarlock_request_seconds_bucket{$,model="m",le="%s"}'
HEALTHY = {
    "up{$}": "1x30",
    'oarlock_model_load_failed{$,model="m",version="2"}': "0x30",
    REQUESTS % 200: "0+600x30",
    REQUESTS % 400: "0+600x30",
    "oarlock_workers{$}": "2x30",
    "oarlock_worker_busy_seconds_total{$}": "0+100x30",
    LATENCY % "1.0": "0+600x30",
    LATENCY % "5.0": "0+600x30",
    LATENCY % "+Inf": "0+600x30",
    "process_resident_memory_bytes{$}": "2e9x30",
    "oarlock_children_resident_bytes{$}": "1e8x30",
}
FAULTS = {
    "OarlockDown": {"up{$}": "0x30"},
    "OarlockModelFailedToLoad": {'oarlock_model_load_failed{$,model="m",version="2"}': "1x30"},
    "OarlockErrors": {REQUESTS % 500: "0+30x30"},
    "OarlockOverloaded": {REQUESTS % 503: "0+30x30"},
    "OarlockSaturated": {"oarlock_worker_busy_seconds_total{$}": "0+115x30"},
    "OarlockSlow": {LATENCY % "1.0": "0+500x30"},
    "OarlockNearMemoryLimit": {"oarlock_children_resident_bytes{$}": "1e9x30"},
}


@pytest.fixture(scope="module")
def objects():
    return render("-f", EVERYTHING)


def rules(objects):
    return objects["PrometheusRule"]["spec"]["groups"][0]["rules"]


def test_each_alert_fires_for_its_fault_and_no_other(objects, tmp_path):
    assert FAULTS.keys() == {rule["alert"] for rule in rules(objects)}
    assert all(f"`{alert}`" in (ROOT / "docs/operations.md").read_text() for alert in FAULTS)
    cases = [
        {
            "interval": "1m",
            "input_series": [{"series": k.replace("$", LABELS), "values": v} for k, v in (HEALTHY | fault).items()],
            "promql_expr_test": [
                {
                    "expr": 'count by (alertname) (ALERTS{alertstate="firing"})',
                    "eval_time": "25m",
                    "exp_samples": [{"labels": f'{{alertname="{alert}"}}', "value": 1}] * bool(alert),
                }
            ],
        }
        for alert, fault in [("", {}), *FAULTS.items()]
    ]
    (tmp_path / "rules.yaml").write_text(yaml.dump(objects["PrometheusRule"]["spec"]))
    (tmp_path / "cases.yaml").write_text(yaml.dump({"rule_files": ["rules.yaml"], "tests": cases}))
    run("promtool", "test", "rules", tmp_path / "cases.yaml")


def every_query(objects):
    (dashboard,) = map(json.loads, objects["ConfigMap"]["data"].values())
    yield from (t["expr"].replace("$__rate_interval", "1m") for panel in dashboard["panels"] for t in panel["targets"])
    yield from (re.sub(r" [<>] [\d.]+$", "", rule["expr"]) for rule in rules(objects))
    adapter = yaml.safe_load((ROOT / "deploy/prometheus-adapter.yaml").read_text())["rules"]["custom"]
    scalers = (render(autoscaling={"metric": each})["HorizontalPodAutoscaler"] for each in ("saturation", "queueWait"))
    assert [each["spec"]["metrics"][0]["pods"]["metric"]["name"] for each in scalers] == [
        r["name"]["as"] for r in adapter
    ]
    for rule in adapter:
        yield rule["seriesQuery"]
        yield rule["metricsQuery"].replace("<<.GroupBy>>", "pod").replace("<<.LabelMatchers>>", LABELS)


def test_every_query_returns_data_from_a_server_under_load(objects, tmp_path):
    (container,) = pod_of(render(apiKey={"existingSecret": "key"})["Deployment"])["containers"]
    (endpoint,), port = objects["ServiceMonitor"]["spec"]["endpoints"], free_port()
    body, headers = binary_request({"image": np.zeros((1, 3, 96, 96), np.float32)})
    missing = set(every_query(objects))
    with start_pod(container, tmp_path) as pod, httpx.Client() as http:
        # What the Prometheus operator makes of the ServiceMonitor.
        job = {
            "job_name": objects["Service"]["metadata"]["name"],
            "metrics_path": endpoint["path"],
            "scrape_interval": "1s",
            "authorization": endpoint["authorization"] and {"credentials": API_KEY},
            "static_configs": [
                {"targets": [pod.url.removeprefix("http://")], "labels": {"namespace": "models", "pod": "a"}}
            ],
        }
        (tmp_path / "prometheus.yml").write_text(yaml.dump({"scrape_configs": [job]}))

        def has_data(query):
            try:
                reply = http.get(f"http://127.0.0.1:{port}/api/v1/query", params={"query": query})
            except httpx.TransportError:
                return False
            results = reply.json()["data"]["result"] if reply.is_success else []
            return bool(results) and all(math.isfinite(float(each["value"][1])) for each in results)

        def load_and_ask():
            for _ in range(10):
                url = f"{pod.url}/v2/models/shapes/infer"
                http.post(url, content=body, headers=headers | {"X-API-Key": API_KEY}).raise_for_status()
            missing.difference_update([query for query in missing if has_data(query)])
            return not missing

        with running([tool("prometheus"), f"--web.listen-address=127.0.0.1:{port}"], tmp_path / "log", cwd=tmp_path):
            wait_until(load_and_ask, 60, missing)
            assert has_data('up{job="oarlock"} == 1')
