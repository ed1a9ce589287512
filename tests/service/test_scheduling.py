"""The queue in front of a single worker, which a test holds while it lines up requests."""

import numpy as np

from tests.service.scripted import POISON
from tests.service.wire import Pending, enqueue, occupy, row
from tests.support.server import wait_until


def test_a_full_queue_refuses_with_retry_after_and_spares_other_models(scripted, scripts):
    running = occupy(scripted, scripts["double"], "double")
    waiting = [enqueue(scripted, "double", row(n)) for n in range(6)]
    assert scripted.http.get("/v2/health/live").status_code == 200

    large = {"x": np.zeros((1, 1_000_000), np.float32)}
    status, headers, error = Pending(scripted, "double", large, headers={"Connection": "close"}).reply()
    assert (status, headers["Retry-After"]) == (429, "1")
    assert "6 requests are already waiting" in error
    other = enqueue(scripted, "other", row(5))

    scripts["double"].release()
    assert [request.answer() for request in (running, *waiting, other)] == [[[2 * n]] for n in (0, *range(6), 5)]


def test_models_take_turns(scripted, scripts):
    running = occupy(scripted, scripts["double"], "double")
    flood = [enqueue(scripted, "double", row(n)) for n in (1, 2, 3)]
    scripts["other"].hold()
    late = enqueue(scripted, "other", row(9))
    scripts["double"].release()
    scripts["other"].wait_for_events(1)
    assert scripts["double"].events() == [[[0]], [[1]]]
    scripts["other"].release()
    assert [request.answer() for request in (running, *flood, late)] == [[[0]], [[2]], [[4]], [[6]], [[18]]]


def test_waiting_requests_of_one_shape_run_together_up_to_the_batch_size(scripted, scripts):
    running = occupy(scripted, scripts["batched"], "batched")
    batches = [[[1]], [[2, 2]], [[3], [4]], [[5], [6]], [[7]]]
    waiting = [enqueue(scripted, "batched", {"x": np.float32(rows)}) for rows in batches]
    scripts["batched"].release()
    assert [request.answer() for request in waiting] == [(np.array(rows) * 2).tolist() for rows in batches]
    assert running.answer() == [[0]]
    assert scripts["batched"].events() == [[[0]], [[1], [3], [4], [7]], [[2, 2]], [[5], [6]]]
    (stats,) = scripted.http.get("/v2/models/batched/stats").json()["model_stats"]
    assert 4 in [entry["batch_size"] for entry in stats["batch_stats"]]


def test_one_bad_request_does_not_fail_its_batch(scripted, scripts):
    running = occupy(scripted, scripts["batched"], "batched")
    good, bad = (enqueue(scripted, "batched", row(value)) for value in (1, POISON))
    scripts["batched"].release()
    assert (running.answer(), good.answer(), bad.reply()[0]) == ([[0]], [[2]], 400)


def test_a_model_whose_rows_depend_on_each_other_is_never_batched(scripted, scripts):
    inputs = {"a": np.float32([[1]]), "b": np.int64([1])}
    requests = [occupy(scripted, scripts["unsplittable"], "unsplittable", inputs)]
    requests += [enqueue(scripted, "unsplittable", inputs) for _ in range(2)]
    scripts["unsplittable"].release()
    assert [request.answer() for request in requests] == [[[2]]] * 3
    assert scripts["unsplittable"].events() == [[[1]]] * 3
    assert "max_batch_size is ignored" in scripted.log


def test_expired_and_abandoned_requests_never_run(scripted, scripts):
    running = occupy(scripted, scripts["double"], "double")
    status, _, error = Pending(scripted, "double", row(1), timeout=20_000).reply()
    assert (status, "timeout passed" in error) == (503, True)

    enqueue(scripted, "double", {"x": np.ones((1, 100_000), np.float32)}).socket.close()
    wait_until(lambda: scripted.metric("oarlock_requests_total", model="double", status="499"))
    assert scripted.metric("oarlock_queue_depth") == 0

    patient = enqueue(scripted, "double", row(3), timeout=60_000_000)
    scripts["double"].release()
    assert (running.answer(), patient.answer()) == ([[0]], [[6]])
    assert scripts["double"].events() == [[[0]], [[3]]]
    wait_until(lambda: scripted.metric("oarlock_request_bytes") == scripted.metric("oarlock_requests_in_flight") == 0)
