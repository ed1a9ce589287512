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


def render(*arguments, **values):
    """The chart's objects by kind, for a release named oarlock in the namespace models."""
    text = run("helm", "template", "oarlock", CHART, "-n", "models", *arguments, "-f", "-", stdin=yaml.dump(values))
    return {each["kind"]: each for each in yaml.safe_load_all(text.stdout) if each}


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
