import asyncio

import pytest

from oarlock import TooLargeError
from oarlock_service.protocols.several import each_that_fits
from tests.pictures.stand_ins import in_request


async def hold_shares(request, shares):
    async def hold(share):
        with request.hold(int(share * room)):
            await asyncio.sleep(0)
        return share

    room, budget = 2**20, request.core.budget
    budget.limit += room - budget.room
    return await each_that_fits(request, hold, shares)


def test_parts_that_fit_only_alone_are_all_answered_in_order():
    shares = [0.1, 0.6, 0.7, 0.2, 0.6]
    assert in_request(hold_shares, shares, workers=2) == shares


def test_a_part_that_does_not_fit_alone_is_refused():
    with pytest.raises(TooLargeError):
        in_request(hold_shares, [0.1, 1.1, 0.1], workers=2)
