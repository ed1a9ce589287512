"""The ServingRuntime, against the rules of KServe's MergeRuntimeContainers and of Knative's fieldmask.go."""

import pytest

from tests.deploy.tools import render

# What Knative accepts with its default feature flags, of the fields that KServe takes from a runtime.
KNATIVE_POD = {"containers", "volumes", "imagePullSecrets"}
KNATIVE_CONTAINER = {
    *("name", "image", "imagePullPolicy", "command", "args", "env", "envFrom", "workingDir", "ports", "resources"),
    *("securityContext", "volumeMounts", "startupProbe", "readinessProbe", "livenessProbe"),
}
KSERVES_OWN = {"annotations", "supportedModelFormats", "protocolVersions"}
TOLERATION = {"key": "team", "operator": "Exists"}


def runtime(kserve=None, **values):
    return render(kserve={"only": True, **(kserve or {})}, **values)["ServingRuntime"]["spec"]


@pytest.mark.parametrize("gpu", [False, True])
def test_knative_accepts_it_by_default(gpu):
    spec = runtime(gpu={"enabled": gpu})
    (container,) = spec["containers"]
    assert spec.keys() - KSERVES_OWN <= KNATIVE_POD
    assert container.keys() <= KNATIVE_CONTAINER
    assert all(volume.keys() == {"name", "emptyDir"} for volume in spec["volumes"])
    assert [port.get("name") for port in container["ports"]] == [None]
    probe, deadline = container["startupProbe"], spec["annotations"]["serving.knative.dev/progress-deadline"]
    assert int(deadline.removesuffix("s")) > probe["periodSeconds"] * probe["failureThreshold"]


def test_scheduling_that_the_user_wrote_is_kept():
    spec = runtime(gpu={"enabled": True, "tolerations": [TOLERATION]}, nodeSelector={"pool": "gpu"})
    assert (spec["tolerations"], spec["nodeSelector"]) == ([TOLERATION], {"pool": "gpu"})


def test_without_knative_it_tolerates_gpu_nodes_and_delays_its_stop():
    spec = runtime({"rawDeployment": True}, gpu={"enabled": True})
    assert [each["key"] for each in spec["tolerations"]] == ["nvidia.com/gpu"]
    assert "preStop" in spec["containers"][0]["lifecycle"]


def test_nothing_outlives_the_limits_that_a_service_replaces():
    """KServe keeps the runtime's arguments, and whichever of its resources the service does not name."""
    (container,) = runtime()["containers"]
    assert container["resources"] == {"limits": {"cpu": "2", "memory": "2Gi"}, "requests": {}}
    assert not [each for each in container["args"] if each.startswith(("--memory-limit", "--threads", "--workers"))]


def test_grpc_has_a_runtime_whose_one_port_takes_the_probes_too():
    (container,) = render(kserve={"only": True}, grpc={"enabled": True})["oarlock-grpc"]["spec"]["containers"]
    assert [(port["name"], port["containerPort"]) for port in container["ports"]] == [("h2c", 8081)]
    assert "--grpc-port=8081" in container["args"]
    assert container["startupProbe"]["grpc"] == container["readinessProbe"]["grpc"] == {"port": 8081}
    assert container["livenessProbe"]["tcpSocket"] == {"port": 8081}
