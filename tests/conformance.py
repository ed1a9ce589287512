"""Serves the whole corpus from one process and checks it against Paddle's answers.

python -m tests.conformance [DEVICE[/ENGINE] [the checker's options]]
"""

import subprocess
import sys

from tests.support.server import ROOT, Server

SHARED = ROOT.parent / "shared"


def main(target="cpu", *options):
    if not SHARED.is_dir():
        return f"the corpus is expected in {SHARED}"
    device, _, engine = target.partition("/")
    with Server(SHARED / "corpus" / "models", "--device", device, "--engine", engine or "native") as server:
        status = subprocess.run([sys.executable, SHARED / "conformance.py", server.url, *options]).returncode
        if status:
            print(server.log[-10_000:])
        return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
