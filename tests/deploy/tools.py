"""The real programs that `deploy/install-tools` installs."""

import socket
import subprocess
from contextlib import contextmanager

import pytest
import yaml

from tests.support.server import ROOT

CHART = ROOT / "deploy/helm/oarlock"
EVERYTHING = ROOT / "tests/deploy/everything.yaml"


def tool(name):
    return next(iter((ROOT / ".tools").glob(f"*/bin/{name}")), None) or pytest.skip(f"{name}: run make test-deploy")


def run(name, *arguments, stdin=None, check=True, **options):
    result = subprocess.run([tool(name), *map(str, arguments)], input=stdin, capture_output=True, text=True, **options)
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result


def render(*arguments, chart=CHART, **values):
    """The chart's objects for a release named oarlock in the namespace models: by kind, and a second one by name."""
    text = run("helm", "template", "oarlock", chart, "-n", "models", *arguments, "-f", "-", stdin=yaml.dump(values))
    objects = {}
    for each in sorted(filter(None, yaml.safe_load_all(text.stdout)), key=lambda each: each["metadata"]["name"]):
        objects[each["metadata"]["name"] if each["kind"] in objects else each["kind"]] = each
    return objects


def pod_of(workload):
    return workload["spec"]["template"]["spec"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running(command, log, **options):
    with log.open("ab") as output:
        process = subprocess.Popen([*map(str, command)], stdout=output, stderr=output, **options)
    try:
        yield process
    finally:
        process.kill()
        process.wait()
