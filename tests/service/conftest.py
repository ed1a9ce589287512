import pytest

from tests.service.scripted import Script, ScriptedServer
from tests.service.wire import TYPES
from tests.support.server import Server


@pytest.fixture(scope="session")
def demo():
    """The server as `oarlock serve` starts it, with the real demo detector."""
    with Server() as server:
        yield server


@pytest.fixture(scope="session")
def scripted(tmp_path_factory):
    """A server with low limits, for tests that leave it as they found it. `scripts` has its models by name."""
    root = tmp_path_factory.mktemp("scripted")
    pair = {"a": ["float32", [-1, -1]], "b": ["int64", [-1]]}
    scripts = {
        "double": Script(root / "double"),
        "other": Script(root / "other"),
        "batched": Script(root / "batched", config="max_batch_size: 4"),
        "unsplittable": Script(root / "unsplittable", inputs=pair, independent=False, config="max_batch_size: 4"),
        "pair": Script(root / "pair", inputs=pair),
        "types": Script(root / "types", factor=1, inputs={name: [name, [-1]] for name in TYPES}),
        "scalar": Script(root / "scalar", inputs={"x": ["float32", []]}),
    }
    limits = ["--max-body-size", "8MiB", "--max-json-size", "5MiB", "--max-tensor-size", "6MiB", "--max-queue", 6]
    with ScriptedServer(root, "--workers", 1, *limits) as server:
        server.scripts = scripts
        yield server


@pytest.fixture
def scripts(scripted):
    """The scripted models, with empty logs, and released afterwards."""
    for script in scripted.scripts.values():
        (script.folder / ".events").unlink(missing_ok=True)
    yield scripted.scripts
    for script in scripted.scripts.values():
        script.release()
