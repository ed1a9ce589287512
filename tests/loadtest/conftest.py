import json
import re
import shlex
from dataclasses import dataclass

import pytest
from typer.testing import CliRunner

from oarlock_service.cli import app


@dataclass
class Outcome:
    status: int
    printed: str
    result: dict | None

    @property
    def output(self):
        """On one line, without the frames around errors."""
        return re.sub(r"[\s│]+", " ", self.printed)

    @property
    def level(self):
        (level,) = self.result["levels"]
        return level

    def said(self, topic):
        return [(each["verdict"], each["text"]) for each in self.result["findings"] if each["topic"] == topic]


@pytest.fixture
def loadtest(tmp_path, monkeypatch):
    """Runs `oarlock loadtest` in an empty folder. With a server, its URL, `--model m` and `--json` are added."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("OARLOCK_API_KEY", raising=False)

    def run(server, options):
        file = tmp_path / "result.json"
        file.unlink(missing_ok=True)
        target = [server.url, "--model", "m", "--json", file.name] if server else []
        ran = CliRunner().invoke(app, ["loadtest", *target, *shlex.split(options)], catch_exceptions=False)
        result = json.loads(file.read_text()) if file.exists() else None
        return Outcome(ran.exit_code, ran.output, result)

    return run
