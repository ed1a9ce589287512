"""A real kube-apiserver over a real etcd, on loopback. It has no controllers and no nodes, so nothing is scheduled."""

import json
import secrets
import subprocess
from contextlib import contextmanager

from tests.deploy.tools import free_port, run, running, tool
from tests.support.server import wait_until


class Cluster:
    def __init__(self, config):
        self._config = config

    def kubectl(self, *arguments, **options):
        return run("kubectl", "--kubeconfig", self._config, "--cache-dir", self._config.parent, *arguments, **options)

    def helm(self, *arguments, **options):
        return run("helm", "--kubeconfig", self._config, *arguments, **options)

    def create(self, *objects, namespace="default", dry_run="none", **options):
        text = "".join(map(json.dumps, objects))
        flags = ["--validate=strict", f"--dry-run={dry_run}", "--warnings-as-errors"]
        return self.kubectl("create", "-n", namespace, *flags, "-f", "-", stdin=text, **options)

    def get(self, kind, name, namespace):
        return json.loads(self.kubectl("get", kind, name, "-n", namespace, "-o", "json").stdout)


@contextmanager
def start_cluster(folder):
    token, api = secrets.token_hex(), free_port()
    etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    subprocess.run(["openssl", "genrsa", "-out", key := folder / "key.pem", "2048"], check=True, capture_output=True)
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [
            {"name": "c", "cluster": {"server": f"https://127.0.0.1:{api}", "insecure-skip-tls-verify": True}}
        ],
        "users": [{"name": "u", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "c", "user": "u"}}],
        "current-context": "test",
    }
    (folder / "config").touch(0o600)
    (folder / "config").write_text(json.dumps(config))
    store = [
        *(tool("etcd"), f"--data-dir={folder}/etcd", "--unsafe-no-fsync"),
        *(f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}", f"--listen-peer-urls={peer}"),
    ]
    server = [
        *(tool("kube-apiserver"), f"--etcd-servers={etcd}", f"--cert-dir={folder}", f"--secure-port={api}"),
        *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none"),
        *(f"--token-auth-file={folder}/tokens.csv", "--authorization-mode=RBAC"),
        *(f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}"),
        *("--service-account-issuer=https://oarlock.test", "--service-cluster-ip-range=10.96.0.0/24"),
    ]
    with running(store, folder / "etcd.log"), running(server, log := folder / "apiserver.log") as process:
        cluster = Cluster(folder / "config")

        def is_ready():
            assert process.poll() is None, log.read_text()[-3000:]
            return cluster.kubectl("get", "--raw", "/readyz", check=False).returncode == 0

        wait_until(is_ready, 180, "kube-apiserver")
        yield cluster
