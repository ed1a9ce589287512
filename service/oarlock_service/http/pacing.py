"""Bulk work on the event loop comes in pieces, and few of them in each of its turns, so that probes stay quick."""

import asyncio

from oarlock_service.sizes import KIB

PIECE = 256 * KIB
_TURNSTILE = asyncio.Semaphore(4)


async def pace() -> None:
    async with _TURNSTILE:
        await asyncio.sleep(0)
