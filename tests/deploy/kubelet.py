"""Does for a rendered container what a kubelet would, with a plain process in place of the image."""

import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import httpx

from tests.deploy.tools import free_port, running
from tests.support.server import wait_until

API_KEY = "key from the secret"
OARLOCK = Path(sys.executable).with_name("oarlock")


def command_and_environment(container, replacements):
    def local(text):
        pattern = "|".join(map(re.escape, replacements))
        return re.sub(pattern, lambda match: str(replacements[match[0]]), text)

    assert "command" not in container, "the image's entry point is oarlock"
    environment = {each["name"]: local(each.get("value", API_KEY)) for each in container["env"]}
    return [OARLOCK, *map(local, container["args"])], environment | {"OARLOCK_PORT": "tcp://10.96.0.7:8000"}


def mount_config_map(config_map, volume, folder):
    """A kubelet writes the files to a hidden folder, and links to them."""
    assert volume["name"] == config_map["metadata"]["name"]
    for item in volume["items"]:
        path = Path(item["path"])
        (folder / "..data" / path).parent.mkdir(parents=True)
        (folder / "..data" / path).write_text(config_map["data"][item["key"]])
        (folder / path.parts[0]).symlink_to(Path("..data", path.parts[0]))


class Pod:
    def __init__(self, container, port, process, log):
        self.container, self.process, self.log = container, process, log
        self.url = f"http://127.0.0.1:{port}"

    def probe(self, name):
        probe = self.container[f"{name}Probe"]
        assert probe["httpGet"]["port"] == self.container["ports"][0]["containerPort"]
        assert self.process.poll() is None, self.log.read_text()
        try:
            return httpx.get(self.url + probe["httpGet"]["path"], timeout=probe["timeoutSeconds"]).status_code == 200
        except httpx.TransportError:
            return False

    def stop(self, grace_seconds):
        subprocess.run(self.container["lifecycle"]["preStop"]["exec"]["command"], check=True)
        self.process.terminate()
        return self.process.wait(grace_seconds)


@contextmanager
def start_pod(container, folder, replacements=None):
    """Only the address and the mounted paths are changed."""
    port = free_port()
    local = {
        "--host=0.0.0.0": "--host=127.0.0.1",
        f"port={container['ports'][0]['containerPort']}": f"port={port}",
        "/cache": folder / "cache",
    }
    command, environment = command_and_environment(container, local | (replacements or {}))
    with running(command, log := folder / f"pod-{port}.log", env=environment, cwd=folder) as process:
        pod = Pod(container, port, process, log)
        wait_until(lambda: pod.probe("startup"), 120, "the startup probe")
        assert pod.probe("readiness") and pod.probe("liveness")
        yield pod
