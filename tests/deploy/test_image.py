"""Builds the Dockerfile with buildah, on a base made by debootstrap, so that it needs no registry."""

import json
import os
import shutil
import ssl
import subprocess
from pathlib import Path

import httpx
import psutil
import pytest

from tests.deploy.tools import free_port, running
from tests.support.server import ROOT, wait_until

CAN_BUILD = os.geteuid() == 0 and shutil.which("buildah") and shutil.which("debootstrap")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CAN_BUILD, reason="it needs root, buildah and debootstrap")]
STORAGE = ROOT / ".tools/images"
BUILDAH = ["buildah", f"--root={STORAGE}/root", f"--runroot={STORAGE}/run", "--storage-driver=vfs"]
ISOLATION = "--isolation=chroot"


def buildah(*arguments):
    result = subprocess.run([*BUILDAH, *map(str, arguments)], capture_output=True, text=True)
    assert result.returncode == 0, (result.stdout + result.stderr)[-4000:]
    return result.stdout.strip()


@pytest.fixture(scope="module")
def base():
    """Kept between runs. Like a company's own base image, it trusts the certificates that this machine does."""
    if "oarlock-base" not in buildah("images"):
        root = Path(buildah("mount", container := buildah("from", "scratch")))
        subprocess.run(["debootstrap", "--variant=minbase", "bookworm", root], check=True, capture_output=True)
        for bulky in ("var/cache/apt/archives", "var/lib/apt/lists", "usr/share/doc", "usr/share/locale"):
            shutil.rmtree(root / bulky)
        shutil.copy(ssl.get_default_verify_paths().cafile, root / "etc/trusted.crt")
        (root / "etc/pip.conf").write_text("[global]\ncert = /etc/trusted.crt\n")
        buildah("config", "--env", "PATH=/usr/sbin:/usr/bin:/sbin:/bin", container)
        buildah("commit", "--rm", container, "oarlock-base")
    return "localhost/oarlock-base"


@pytest.fixture
def build(base):
    def container_of(target):
        options = [ISOLATION, "--pull-never", f"--build-arg=BASE={base}", f"--target={target}"]
        buildah("build", *options, f"--tag=oarlock-{target}", ROOT)
        print(buildah("images", "--format={{.Name}} {{.Size}}", f"oarlock-{target}"))
        return buildah("from", "--pull-never", f"oarlock-{target}")

    yield container_of
    buildah("rm", "--all")
    for name in buildah("images", "--format={{.Name}}").split():
        if name != base:
            buildah("rmi", name)


def test_the_cpu_image_serves_the_demo_as_its_own_user_without_writing_and_stops_on_sigterm(build, tmp_path):
    container, port = build("cpu"), free_port()
    config, root = json.loads(buildah("inspect", container))["OCIv1"]["config"], Path(buildah("mount", container))
    assert not [*root.glob("usr/bin/*g++*"), *root.glob("usr/bin/*gcc*"), *root.glob("opt/oarlock/bin/pip*")]
    for writable in ("tmp", "var/tmp", "cache"):
        (root / writable).chmod(0o555)  # Nothing is left that its user could write to.
    address = ["--env=OARLOCK_HOST=127.0.0.1", f"--env=OARLOCK_PORT={port}"]
    command = [*BUILDAH, "run", ISOLATION, *address, container, "--", *config["Entrypoint"], *config["Cmd"]]
    with running(command, log := tmp_path / "log") as process:
        wait_until(lambda: "Oarlock is ready" in log.read_text() or process.poll() is not None, 120)
        inside = psutil.Process(process.pid).children(recursive=True) if process.poll() is None else []
        try:
            assert inside, log.read_text()
            url = f"http://127.0.0.1:{port}/v1/models/shapes/image"
            results = httpx.post(url, content=(ROOT / "models/sample.png").read_bytes(), timeout=60).json()["results"]
            assert sorted(result["label"] for result in results) == ["circle", "square", "triangle"]
            (init,) = (each for each in inside if each.name() == "tini")
            assert [each.uids().effective for each in (init, *init.children())] == [10001, 10001]
            init.terminate()
            assert process.wait(60) == 0
        finally:
            for each in filter(psutil.Process.is_running, inside):
                each.kill()


@pytest.mark.skipif(not os.environ.get("OARLOCK_TEST_CUDA_IMAGE"), reason="set OARLOCK_TEST_CUDA_IMAGE=1")
def test_the_cuda_image_has_cupy_and_nvrtc_and_refuses_to_start_without_a_gpu(build):
    inside = ["run", ISOLATION, build("cuda"), "--"]
    assert buildah(*inside, "python", "-c", "import cupy; print(cupy.cuda.nvrtc.getVersion()[0])") == "12"
    with pytest.raises(AssertionError, match=r"^oarlock: [^\n]*driver"):
        buildah(*inside, "oarlock", "serve", "--host=127.0.0.1")
