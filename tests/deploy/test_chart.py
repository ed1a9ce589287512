import shutil

import pytest
import yaml

from oarlock_service.loadtest.sizing import with_sizing
from oarlock_service.loadtest.stored import read_result
from tests.deploy.cluster import start_cluster
from tests.deploy.tools import CHART, EVERYTHING, pod_of, render, run
from tests.support.server import ROOT

STORED = ROOT / "tests/deploy/stored"  # values of version 0.1.0. Never edit them.
OCR = {"task": "ocr", "detector": "det", "recognizer": "rec"}
CUSTOM_KINDS = [
    ("monitoring.coreos.com", "v1", "ServiceMonitor"),
    ("monitoring.coreos.com", "v1", "PrometheusRule"),
    ("serving.kserve.io", "v1alpha1", "ServingRuntime"),
]


def arguments(**values):
    return pod_of(render(**values)["Deployment"])["containers"][0]["args"]


@pytest.mark.parametrize(
    ("requests", "limits", "threads", "budget"),
    [
        ({"cpu": "250m"}, {"memory": "768Mi"}, 1, 512 << 20),
        ({"cpu": 1}, {"cpu": "2500m", "memory": "1.5Gi"}, 3, 1 << 30),
        ({"cpu": 3.5}, {"memory": "30G"}, 4, 20 * 10**9),
    ],
)
def test_threads_and_the_memory_limit_follow_the_pods_resources(requests, limits, threads, budget):
    found = arguments(resources={"requests": requests, "limits": limits})
    assert {f"--threads={threads}", f"--memory-limit={budget}"} <= set(found)


def test_a_gpu_pod_asks_for_its_gpu_and_never_falls_back():
    pod = pod_of(render("-f", EVERYTHING)["Deployment"])
    (container,) = pod["containers"]
    assert {"/models", "hf://owner/name", "--device=cuda", "--precision=fp16"} <= set(container["args"])
    assert container["image"].endswith("-cuda") and container["resources"]["limits"]["nvidia.com/gpu"] == 1
    assert (pod["runtimeClassName"], pod["tolerations"][0]["key"]) == ("nvidia", "nvidia.com/gpu")


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("gpu.precision=int8", "precision"),
        ("replicas=3", "replicas"),
        ("resources.limits.memory=2GB", "memory"),
        ("models.hub[0]=owner/name", "hub"),
        ("ingress.enabled=true", "ingress.host"),
        ("models.existingClaim=a,models.initContainer.image=b", "only one"),
        ("models.pipelines.ocr.detector=det", "task"),
        ("models.pipelines.a/b.task=ocr", "a/b"),
        ("models.pipelines.ocr.task=ocr,models.name=m", "models.name"),
    ],
)
def test_a_bad_value_is_refused(setting, words):
    result = run("helm", "template", CHART, "--set", setting, check=False)
    assert result.returncode != 0 and words in result.stderr


@pytest.mark.parametrize("reused", [False, True])
def test_values_of_the_first_release_give_the_same_pods(reused, tmp_path):
    """Under `helm upgrade --reuse-values`, the old chart's defaults stand in for the new one's."""
    chart = shutil.copytree(CHART, tmp_path / "chart")
    if reused:
        shutil.copy(STORED / "values-1.yaml", chart / "values.yaml")
    objects = render("-f", STORED / "values-1.yaml", "-f", STORED / "everything-1.yaml", chart=chart)
    (server,), (job,) = (pod_of(objects[kind])["containers"] for kind in ("Deployment", "Job"))
    assert len(objects) == 11
    assert set(server["args"]) == {
        *("serve", "/models", "hf://owner/name", "--watch", "--host=0.0.0.0", "--port=8000", "--threads=2"),
        *(f"--memory-limit={2 << 30}", "--log-format=json", "--device=cuda", "--precision=fp16"),
        *("--gpu-memory-limit=8GiB", "--max-queue", "128"),
    }
    assert server["ports"] == [{"name": "http", "containerPort": 8000}]
    assert job["args"][2:] == [
        "--model=shapes",
        *yaml.safe_load((STORED / "values-1.yaml").read_text())["loadTest"]["args"],
    ]


@pytest.mark.parametrize(
    ("values", "seconds"),
    [
        ({}, 300),
        ({"gpu": {"enabled": True}}, 1800),
        ({"gpu": {"enabled": True}, "models": {"existingClaim": "c", "hub": ["hf://a/b", "hf://a/c"]}}, 4800),
        ({"gpu": {"enabled": True, "engineBuildSeconds": 0}}, 300),
        ({"extraArgs": ["--device=cuda", "--engine", "tensorrt"]}, 1800),
        ({"extraEnv": [{"name": "OARLOCK_ENGINE", "value": "tensorrt"}]}, 1800),
    ],
)
def test_the_start_up_probe_and_the_rollout_outlast_engine_builds(values, seconds):
    deployment = render(**values)["Deployment"]
    probe = pod_of(deployment)["containers"][0]["startupProbe"]
    assert probe["periodSeconds"] * probe["failureThreshold"] == seconds < deployment["spec"]["progressDeadlineSeconds"]


def test_grpc_is_open_from_the_service_to_the_server():
    objects = render(grpc={"enabled": True, "port": 9000}, networkPolicy={"enabled": True})
    (server,) = pod_of(objects["Deployment"])["containers"]
    (target,) = (each["targetPort"] for each in objects["Service"]["spec"]["ports"] if each["port"] == 9000)
    (port,) = (each["containerPort"] for each in server["ports"] if each["name"] == target)
    assert f"--grpc-port={port}" in server["args"]
    assert {"port": target} in objects["NetworkPolicy"]["spec"]["ingress"][0]["ports"]


def test_a_changed_pipeline_replaces_the_pods():
    before, after = (render(models={"pipelines": {"ocr": OCR | {"max_side": side}}}) for side in (960, 4000))
    assert yaml.safe_load(after["ConfigMap"]["data"]["ocr.yaml"]) == OCR | {"max_side": 4000}
    assert before["Deployment"]["spec"]["template"] != after["Deployment"]["spec"]["template"]


@pytest.mark.parametrize(
    ("models", "test", "begins"),
    [
        ({}, {}, "--model=shapes --shape"),
        ({"existingClaim": "c"}, {"model": "m"}, "--model=m --shape"),
        ({"existingClaim": "c"}, {"model": "m", "pictures": True}, "--model=m --drawn-pictures --requests"),
        ({"existingClaim": "c", "hub": ["hf://a/det"]}, {}, "--model=shapes --shape"),
        ({"hub": ["hf://a/det@v2"]}, {}, "--model=det --drawn-pictures"),
        ({"hub": ["hf://a/det"], "name": "m"}, {}, "--model=m --drawn-pictures"),
        ({"hub": ["hf://a/det"]}, {"args": ["--shape", "1,3,8,8"]}, "--model=det --shape"),
        ({"pipelines": {"ocr": OCR}}, {"args": ["--requests", 5]}, "--model=ocr --drawn-pictures --requests 5"),
        ({"pipelines": {"ocr": OCR}}, {"args": ["--drawn-pictures", "--verify"]}, "--model=ocr --drawn-pictures --v"),
        ({"pipelines": {"ocr": OCR}}, {"picturesClaim": "scans"}, "--model=ocr --pictures=/pictures"),
    ],
)
def test_helm_test_sends_what_the_model_takes(models, test, begins):
    (job,) = pod_of(render(models=models, loadTest=test)["Job"])["containers"]
    assert " ".join(job["args"][2:]).startswith(begins)


def test_the_runtime_can_be_installed_alone():
    assert list(render(kserve={"only": True})) == ["ServingRuntime"]


def test_the_load_testers_sizing_is_taken_as_values():
    sizing = with_sizing(read_result(ROOT / "tests/loadtest/stored/format-1.json"), 5000).sizing
    objects = render(**sizing.values)
    assert objects["HorizontalPodAutoscaler"]["spec"]["minReplicas"] == sizing.replicas == 45
    assert pod_of(objects["Deployment"])["containers"][0]["resources"]["limits"] == {"memory": "1024Mi"}


def test_the_chart_is_for_this_version():
    version = yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]
    assert f'\nversion = "{version}"' in (ROOT / "pyproject.toml").read_text()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with start_cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.create(*(schemaless_definition(*each) for each in CUSTOM_KINDS))
        cluster.create(
            {
                "apiVersion": "node.k8s.io/v1",
                "kind": "RuntimeClass",
                "metadata": {"name": "nvidia"},
                "handler": "nvidia",
            }
        )
        cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
        yield cluster


def schemaless_definition(group, version, kind):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.lower()}s.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    }


@pytest.mark.slow
@pytest.mark.parametrize("namespace", ["cpu", "gpu"])
def test_it_installs_and_upgrades_where_restricted_is_enforced(cluster, namespace):
    cluster.kubectl("create", "namespace", namespace)
    levels = [f"pod-security.kubernetes.io/{mode}=restricted" for mode in ("enforce", "warn")]
    cluster.kubectl("label", "namespace", namespace, *levels)
    cluster.kubectl("create", "serviceaccount", "default", "-n", namespace)
    values = ["-f", EVERYTHING] if namespace == "gpu" else ["--set", "models.existingClaim=models"]
    objects = render(*values, "-n", namespace)
    cluster.create(*objects.values(), namespace=namespace, dry_run="server")

    cluster.helm("install", "oarlock", CHART, "-n", namespace, *values)
    change = "image.tag=next,autoscaling.metric=queueWait"
    cluster.helm("upgrade", "oarlock", CHART, "-n", namespace, *values, "--set", change)
    deployment = cluster.get("deployment", "oarlock", namespace)
    assert pod_of(deployment)["containers"][0]["image"] == "oarlock:next"
    assert pod_of(deployment)["enableServiceLinks"] is False
    assert deployment["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"] == 0
    (metric,) = cluster.get("hpa", "oarlock", namespace)["spec"]["metrics"]
    assert metric["pods"]["target"]["averageValue"] == "50m"

    def admit(spec, **options):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "pod-"}, "spec": spec}
        return cluster.create(pod, namespace=namespace, **options)

    admit(pod_of(deployment))
    admit(pod_of(objects["Job"]))
    if runtime := objects.get("ServingRuntime"):
        own = ("annotations", "supportedModelFormats", "protocolVersions")
        admit({key: value for key, value in runtime["spec"].items() if key not in own})
    del pod_of(deployment)["containers"][0]["securityContext"]
    assert "violates PodSecurity" in admit(pod_of(deployment), check=False).stderr
