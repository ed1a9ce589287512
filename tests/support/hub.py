"""As much of the Hugging Face Hub as a download needs, on loopback."""

import hashlib
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import unquote

_ROUTE = re.compile(r"(?:/api/models)?/([^/]+/[^/]+)/(revision|tree|resolve)/[^/?]+/?([^?]*)")


@contextmanager
def stand_in_hub(repositories, cache):
    """`repositories` are folders by owner/name. Yields a client's `env`, and the paths `asked` and files `sent`."""
    hub = SimpleNamespace(asked=[], sent=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            hub.asked.append(self.path)
            route = _ROUTE.match(self.path)
            if not route or route[1] not in repositories:
                return self.answer(404, b"", {"X-Error-Code": "RepoNotFound"})
            repository, kind, name = map(unquote, route.groups())
            folder, commit = repositories[repository], _digest(repository.encode())
            files = {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
            if kind == "resolve":
                hub.sent += [f"{repository}/{name}"] * (self.command == "GET")
                return self.answer(200, files[name], {"ETag": f'"{_digest(files[name])}"', "X-Repo-Commit": commit})
            tree = [
                {"type": "file", "path": path, "size": len(data), "oid": _digest(data)} for path, data in files.items()
            ]
            info = {"id": repository, "sha": commit, "siblings": [{"rfilename": path} for path in files]}
            return self.answer(200, json.dumps(tree if kind == "tree" else info).encode(), {})

        do_HEAD = do_GET

        def answer(self, status, body, headers):
            self.send_response(status)
            for name, value in {"Content-Length": len(body), **headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        hub.env = {"HF_ENDPOINT": endpoint, "HF_HOME": str(cache), "HF_HUB_CACHE": str(cache / "hub")}
        hub.env |= {"HF_HUB_OFFLINE": "0", "no_proxy": "*"}
        try:
            yield hub
        finally:
            server.shutdown()


def _digest(data):
    return hashlib.sha1(data).hexdigest()
