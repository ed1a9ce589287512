"""Reads files as a route does, without a server."""

import asyncio
from contextlib import asynccontextmanager, contextmanager

import psutil

from oarlock.model import POOL
from oarlock_service.core.budget import Budget
from oarlock_service.core.request import Core, Request
from oarlock_service.pictures.files import open_file
from oarlock_service.settings import Settings
from oarlock_service.sizes import MIB

POD_BUDGET = 682 * MIB  # two thirds of 1 GiB


class CountingRequest(Request):
    """Knows what it holds, and the most that it has held."""

    def __init__(self, core):
        super().__init__(core)
        self.held = self.most = 0
        self._hold, self.hold = self.hold, self._counted

    @contextmanager
    def _counted(self, nbytes):
        with self._hold(nbytes):
            self.held += nbytes
            self.most = max(self.most, self.held)
            try:
                yield
            finally:
                self.held -= nbytes


@asynccontextmanager
async def new_core(max_pixels=64_000_000, memory=POD_BUDGET):
    core = Core(None, Settings(max_pixels=max_pixels), Budget(POOL.stats().lasting_host_bytes + memory), workers=1)
    try:
        yield core
    finally:
        core.scheduler.queue.close()


@asynccontextmanager
async def new_request(**limits):
    async with new_core(**limits) as core:
        with CountingRequest(core) as request:
            try:
                yield request
            finally:
                assert (request.held, readers()) == (0, [])


async def read_with(request, data, number=1, text_layer=False):
    async with open_file(request, data) as file, file.page(number, text_layer) as page:
        return page


def read(data, number=1, text_layer=False, **limits):
    async def main():
        async with new_request(**limits) as request:
            return await read_with(request, data, number, text_layer)

    return asyncio.run(main())


def read_all(data, text_layer=False):
    """Every page, or the error that it gave."""

    async def one(file, number):
        async with file.page(number, text_layer) as page:
            return page

    async def main():
        async with new_request() as request, open_file(request, data) as file:
            pages = (one(file, number) for number in range(1, (file.pages or 1) + 1))
            return await asyncio.gather(*pages, return_exceptions=True)

    return asyncio.run(main())


def readers(server=None):
    """The child processes that read files."""
    found = []
    for child in psutil.Process(server).children():
        try:
            if child.cmdline()[-1:] == ["readers"]:
                found.append(child)
        except psutil.Error:
            continue
    return found
