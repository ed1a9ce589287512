"""`oarlock.load`, as a library's user sees it."""

import threading

import numpy as np
import pytest

import oarlock
from tests.support.server import ROOT

PICTURE = {"image": np.zeros((1, 3, 64, 64), np.float32)}


def test_a_model_describes_its_inputs_and_outputs():
    model = oarlock.load(ROOT / "models/shapes", "cpu")
    assert [(spec.name, spec.dtype, spec.shape) for spec in model.inputs] == [("image", np.float32, (-1, 3, -1, -1))]
    assert [spec.name for spec in model.outputs] == list(model.run(PICTURE))


def test_closing_waits_for_a_run_and_refuses_later_ones(monkeypatch):
    model, events = oarlock.load(ROOT / "models/shapes", "cpu"), []
    executor, closer = model._executor, threading.Thread(target=model.close)
    execute = executor.execute

    def closed_meanwhile(*arguments, **options):
        closer.start()
        closer.join(0.1)
        events.append("ran")
        return execute(*arguments, **options)

    monkeypatch.setattr(executor, "execute", closed_meanwhile)
    monkeypatch.setattr(executor, "close", lambda: events.append("closed"))
    model.run(PICTURE)
    closer.join()
    model.close()
    assert events == ["ran", "closed"]
    with pytest.raises(oarlock.ModelError, match="closed"):
        model.run(PICTURE)
