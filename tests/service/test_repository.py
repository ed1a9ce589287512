import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from oarlock.errors import ModelError
from oarlock_service.core.sources import Catalog
from oarlock_service.logs import log
from tests.service.scripted import Script, ScriptedServer
from tests.service.wire import Pending, assert_refused, occupy, row
from tests.support.hub import stand_in_hub
from tests.support.server import wait_until


def index(server, name):
    rows = server.http.post("/v2/repository/index").json()
    return {entry["version"]: (entry["state"], entry["reason"]) for entry in rows if entry["name"] == name}


def factor(server, model):
    return server.infer(model, row(1))["x_out"].item()


def control(server, name, action, **parameters):
    return server.http.post(f"/v2/repository/models/{name}/{action}", json={"parameters": parameters})


def damage(folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.pdmodel").write_text('{"factor": ')


def layout(*paths, **options):
    found = Catalog(list(map(str, paths)), **options).scan()
    return {name: [source.version for source in sources] for name, sources in found.items()}


@pytest.mark.parametrize("stray", ["notes.pdf", "docs/notes.pdf", "old.pdparams", "oarlock.yaml"])
def test_a_stray_file_does_not_hide_a_folders_models(tmp_path, stray):
    damage(tmp_path / "detector")
    (tmp_path / stray).parent.mkdir(exist_ok=True)
    (tmp_path / stray).write_text("x")
    assert layout(tmp_path) == {"detector": [1]}


def test_folders_that_are_left_out_beside_versions_are_named(tmp_path, monkeypatch):
    monkeypatch.setattr(log, "warning", lambda *words: warnings.append(words))
    warnings = []
    for name in ("2024", "detector"):
        damage(tmp_path / name)
    assert layout(tmp_path) == {tmp_path.name: [2024]}
    assert [words[-1] for words in warnings] == ["detector"]


def test_an_unknown_users_home_is_no_folder():
    with pytest.raises(ModelError, match="no such folder"):
        layout("~no-such-user/models")


def test_every_layout_is_found_without_flags(tmp_path, monkeypatch):
    for folder in ("plain", "versioned/2", "versioned/10", ".hidden", "__MACOSX"):
        Script(tmp_path / folder)
    (tmp_path / "notes").mkdir()
    (tmp_path / "versioned/11").mkdir()
    assert layout(tmp_path) == {"plain": [1], "versioned": [10, 2]}
    assert layout(tmp_path / "versioned", f"{tmp_path}/plain/") == {"versioned": [10, 2], "plain": [1]}
    assert layout(tmp_path / "plain", model_name="mine") == {"mine": [1]}
    monkeypatch.chdir(tmp_path / "plain")
    assert layout(".") == {"plain": [1]}


def test_paths_that_cannot_be_served_are_refused_with_the_cause(tmp_path):
    for folder in ("a/one", "a/two", "b/one"):
        Script(tmp_path / folder)
    for paths, name, cause in [
        (["missing"], None, "no such folder"),
        (["a/one/model.pdmodel"], None, "give its folder"),
        (["a", "b"], None, "two models are named 'one'"),
        (["a"], "mine", "exactly one model"),
        (["b"], "x/y", "part of a URL"),
    ]:
        with pytest.raises(ModelError, match=cause):
            layout(*(tmp_path / path for path in paths), model_name=name)


def test_ready_means_loaded_and_a_broken_model_stalls_the_rollout_without_stopping_the_others(tmp_path):
    damage(tmp_path / "broken")
    slow = Script(tmp_path / "slow")
    slow.hold("load")
    for version in (1, 2, 3):
        Script(tmp_path / f"versions/{version}", factor=version)
    with ScriptedServer(tmp_path, "--model-control", "--keep-versions", 2, wait=False) as server:
        assert server.http.get("/v2/health/live").status_code == 200
        assert index(server, "slow") == {"1": ("LOADING", "")}
        assert server.http.get("/v2/models/slow/ready").status_code == 503
        assert_refused(server.post_tensors("slow", row(1)), 503, "loading")

        slow.release("load")
        server.wait_for_log("Oarlock is NOT ready")
        assert server.http.get("/v2/health/ready").status_code == 503
        assert index(server, "broken") == {"1": ("UNAVAILABLE", f"{tmp_path}/broken: the program is damaged")}
        assert server.metric("oarlock_model_load_failed") == 1
        assert (factor(server, "versions"), factor(server, "versions/versions/2")) == (3, 2)
        assert_refused(server.post_tensors("versions/versions/1", row(1)), 404, "served: 2, 3")
        assert len(server.http.post("/v2/repository/index", json={"ready": True}).json()) == 3

        assert_refused(control(server, "broken", "load"), 400, "damaged")
        Script(tmp_path / "broken")
        assert control(server, "broken", "load").status_code == 200
        assert server.http.get("/v2/health/ready").status_code == 200


def test_the_server_exits_if_no_model_loads(tmp_path):
    damage(tmp_path / "broken")
    status, log = ScriptedServer(tmp_path).exit_status_and_log()
    assert status == 1
    assert log.splitlines()[-1].startswith("oarlock: no model could be loaded. broken: ")
    assert "Traceback" not in log


@pytest.fixture(scope="module")
def watching(tmp_path_factory):
    root = tmp_path_factory.mktemp("watched") / "models"
    Script(root / "first")
    with ScriptedServer(root, "--watch", "--model-control", "--workers", 2) as server:
        server.root = root
        yield server


def test_a_new_version_is_warm_before_the_old_one_drains(watching):
    old = Script(watching.root / "rolling/1", factor=1)
    assert control(watching, "rolling", "load").json() == {"name": "rolling", "load": True}
    running = occupy(watching, old, "rolling", row(7))

    new = Script(watching.root / ".staging", factor=5)
    new.hold("load")
    new.folder = new.folder.rename(watching.root / "rolling/2")
    wait_until(lambda: index(watching, "rolling").get("2") == ("LOADING", ""))
    uploading = Pending(watching, "rolling", row(8), withhold=1)
    wait_until(lambda: watching.metric("oarlock_requests_in_flight") == 2)
    new.release("load")
    wait_until(lambda: index(watching, "rolling")["2"][0] == "READY")

    assert factor(watching, "rolling") == 5
    old.release()
    assert running.answer() == [[7]]
    assert "closed" not in old.events()
    assert uploading.finish().answer() == [[8]]
    wait_until(lambda: "closed" in old.events())
    assert index(watching, "rolling")["1"] == ("UNAVAILABLE", "a newer version is served")


def test_a_half_written_version_leaves_the_old_one_serving_until_it_is_whole(watching):
    Script(watching.root / "copied/1", factor=1)
    control(watching, "copied", "load")
    damage(watching.root / "copied/2")
    wait_until(lambda: "damaged" in index(watching, "copied").get("2", ("", ""))[1])
    assert factor(watching, "copied") == 1
    assert watching.http.get("/v2/health/ready").status_code == 200

    Script(watching.root / "copied/2", factor=7)
    wait_until(lambda: factor(watching, "copied") == 7)
    shutil.rmtree(watching.root / "copied")
    wait_until(lambda: watching.http.get("/v2/models/copied").status_code == 404)


def test_a_broken_reload_leaves_the_earlier_files_serving(watching):
    Script(watching.root / "edited", factor=3)
    control(watching, "edited", "load")
    damage(watching.root / "edited")
    assert_refused(control(watching, "edited", "load"), 400, "damaged")
    assert factor(watching, "edited") == 3
    assert "serving the earlier files" in index(watching, "edited")["1"][1]


def test_unloading_waits_for_requests_and_lasts_until_a_load(watching):
    script = Script(watching.root / "leaving")
    control(watching, "leaving", "load")
    running = occupy(watching, script, "leaving", row(4))
    with ThreadPoolExecutor() as threads:
        unloading = threads.submit(control, watching, "leaving", "unload", unload_dependents=False)
        wait_until(lambda: index(watching, "leaving") == {"1": ("UNAVAILABLE", "unloaded")})
        script.release()
        assert (running.answer(), unloading.result().status_code) == ([[8]], 200)
    assert script.events()[-1] == "closed"
    assert_refused(watching.post_tensors("leaving", row(1)), 503, "unloaded")
    assert control(watching, "leaving", "load").status_code == 200
    assert factor(watching, "leaving") == 2


def test_only_models_under_the_given_paths_can_be_loaded(watching):
    Script(watching.root.parent / "outside")
    for name in ("outside", "..%2Foutside", "%2E%2E", str(watching.root.parent / "outside").replace("/", "%2F")):
        assert_refused(control(watching, name, "load"), 404)
    assert_refused(control(watching, "first", "load", config="{}"), 400, "'config'")
    assert_refused(control(watching, "first", "load", **{"file:1/model.pdmodel": "AA=="}), 400, "'file:1/")


@pytest.fixture
def hub(tmp_path):
    with stand_in_hub({"owner/tiny": Script(tmp_path / "origin", factor=9).folder}, tmp_path / "cache") as hub:
        yield hub.env


@pytest.mark.slow
def test_a_model_comes_from_the_hub(hub):
    with ScriptedServer("hf://owner/tiny", env=hub) as server:
        assert factor(server, "tiny") == 9
    status, log = ScriptedServer("hf://owner/missing", env=hub).exit_status_and_log()
    assert status == 1
    assert log.splitlines()[-1].startswith("oarlock: cannot download hf://owner/missing")
