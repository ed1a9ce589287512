"""The request object, driven with no HTTP."""

import asyncio
import threading
from functools import partial

import numpy as np
import pytest

from oarlock import BusyError, InputError
from oarlock.model import POOL, DeadlineError
from oarlock_service.core.budget import Budget, Claim
from oarlock_service.core.repository import Repository
from oarlock_service.core.request import Core, Request
from oarlock_service.core.sources import Catalog
from oarlock_service.errors import DisconnectedError
from oarlock_service.opening import open_servable
from oarlock_service.protocols import picture
from oarlock_service.settings import Settings
from tests.pictures.conftest import toy_models  # noqa: F401
from tests.pictures.pages import coloured_lines, saved
from tests.pictures.stand_ins import in_request

MIB = 2**20
PAGE = saved(coloured_lines())


def requests_bytes():
    return POOL.stats().reserved_host_bytes - POOL.stats().lasting_host_bytes


@pytest.fixture
def drive(toy_models):  # noqa: F811
    """Runs `script(core)` on one worker, with a queue of one, and checks that it leaves nothing behind."""

    async def main(script):
        settings = Settings(device="cpu", max_queue=1)
        catalog = Catalog([str(toy_models / name) for name in ("ink", "colours", "ocr", "tensors")])
        await (repository := Repository(catalog, partial(open_servable, settings=settings))).start()
        core = Core(repository, settings, Budget(1024 * MIB), workers=1)
        await script(core)
        core.scheduler.queue.close()
        assert requests_bytes() == 0
        await asyncio.wait_for(repository.unload("colours"), 60)  # Nothing pins it any more.

    return lambda script: asyncio.run(main(script))


def test_tensors_and_a_pipeline_run_on_the_one_scheduler(drive):
    async def script(core):
        with Request(core) as request:
            outputs = await request.run(
                request.admit("tensors").as_model(), {"x": np.float32([[[[-1]], [[2]], [[3]]]])}
            )
            assert outputs["y"].ravel().tolist() == [0, 2, 3]
        with Request(core) as request:
            reply = await picture.answer(request, request.admit("ocr"), PAGE, {})
            assert [line["text"] for line in reply["results"]] == ["<b>R</b>", "BB"]
        assert core.servables.get("colours").statistics.as_json()["inference_count"] == 2

    drive(script)


@pytest.mark.parametrize("error", [DeadlineError, DisconnectedError])
def test_a_picture_stops_at_its_deadline_or_when_its_client_leaves(drive, error):
    async def script(core):
        held = threading.Event()
        with Request(core) as other, Request(core) as request:
            busy = asyncio.create_task(other.work("decode", held.wait))
            await asyncio.sleep(0)
            if error is DisconnectedError:
                asyncio.get_running_loop().call_later(0.01, request.abandon)
            with pytest.raises(error):
                async with request.cancellable():
                    await picture.answer(
                        request, request.admit("ocr"), PAGE, {"timeout": 10_000 * (error is DeadlineError)}
                    )
            held.set()
            await busy
        assert core.servables.get("ink").statistics.as_json()["inference_count"] == 0

    drive(script)


def test_parts_run_side_by_side_and_come_back_in_order():
    meeting = threading.Barrier(3, timeout=60)

    async def script(request):
        return await request.each(lambda number: request.work("decode", lambda: (meeting.wait(), number)[1]), range(9))

    assert in_request(script, workers=3) == list(range(9))


def test_one_failing_part_stops_the_rest():
    done = []

    def part(number):
        done.append(number)
        if number == 3:
            raise InputError("the fourth")

    with pytest.raises(InputError, match="the fourth"):
        in_request(lambda request: request.each(partial(request.work, "decode", part), range(1000)))
    assert len(done) < 10


def test_large_requests_cannot_crowd_out_small_ones():
    budget = Budget(POOL.stats().lasting_host_bytes + 640 * MIB)
    large, second, *small = claims = [Claim(budget) for _ in range(11)]
    large.keep(400 * MIB)
    with pytest.raises(BusyError):
        second.keep(11 * MIB)
    for claim in small[:8]:
        claim.keep(10 * MIB)
    with pytest.raises(BusyError):
        small[8].keep(1)
    for claim in claims:
        claim.release()
    assert requests_bytes() == budget.kept.total() == 0
