"""The processes that read files: what they may take, whom they may hold up, and how they end."""

import asyncio
import os
import random
import resource
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import httpx
import numpy as np
import psutil
import pytest
from PIL import Image
from py_landlock import LandlockError, get_abi_version

from oarlock import BusyError, TooLargeError
from oarlock_service.pictures import files
from oarlock_service.pictures.files import child, open_file
from oarlock_service.pictures.files.readers import limits
from oarlock_service.sizes import MIB
from tests.pictures.files.pdfs import Pdf, endless, ordinary, placed, text
from tests.pictures.files.reading import CountingRequest, new_core, new_request, read, read_with, readers
from tests.pictures.pages import saved
from tests.support.server import ROOT, wait_until


def peak_bytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024


async def drawing(count=1, server=None):
    """The children, once so many have been granted the memory for a page and draw it."""
    while True:
        with suppress(psutil.Error):
            found = [each for each in readers(server) if each.memory_info().data > 40 * MIB]
            if len(found) >= count:
                return found
        await asyncio.sleep(0.02)


def rectangles(count):
    return Pdf().page("9 9 1 1 re f " * count).page("").bytes()


@pytest.mark.slow
def test_an_ordinary_page_needs_little_memory():
    assert read(ordinary(), memory=64 * MIB).pixels.min() == 0


def test_a_child_takes_no_more_than_is_reserved_and_gets_more_if_it_must():
    async def main():
        async with new_request() as request, open_file(request, rectangles(80_000)) as file:
            before, stop, peaks = request.held, child.Child.stop, []

            async def measured_stop(self):
                peaks.extend((peak_bytes(each), request.held) for each in readers())
                await stop(self)

            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(child.Child, "stop", measured_stop)
                async with file.page(1) as page:
                    peaks.extend((peak_bytes(each), request.most) for each in readers())
                    assert page.pixels.min() == 0
            assert peaks and all(before < peak <= reserved for peak, reserved in peaks)

    asyncio.run(main())


@pytest.mark.slow
def test_a_page_that_needs_more_than_the_server_has_is_refused():
    with pytest.raises(TooLargeError, match="--memory-limit"):
        read(rectangles(200_000), memory=80 * MIB)


@pytest.mark.slow
def test_costly_pages_together_leave_half_the_memory_to_others():
    async def main():
        async with new_core(memory=240 * MIB) as core:
            with CountingRequest(core) as first, CountingRequest(core) as second:
                async with first.page_turn(), first.page_turn():  # so that its child keeps its memory
                    task = asyncio.create_task(read_with(first, rectangles(80_000)))
                    while first.held < 100 * MIB:
                        await asyncio.sleep(0.02)
                    with pytest.raises(BusyError, match="costly page"):
                        await read_with(second, rectangles(80_000))
                await task
                assert (await read_with(second, rectangles(80_000))).pixels.min() == 0

    asyncio.run(main())


def test_a_picture_is_never_left_out_for_want_of_memory():
    """Its mask is not listed among the page's pictures, so the first guess is too low. PDFium says nothing of that."""
    pdf = Pdf()
    mask = pdf.picture(6000, 6000, (b"\xff" * 3000 + bytes(3000)) * 6000)
    picture = pdf.picture(8, 8, entries=f"/ColorSpace/DeviceGray/SMask{mask}")
    pixels = read(pdf.page(placed("I", 0, 0, 216, 108), I=picture).bytes()).pixels
    assert pixels[150, [100, 500], 0].tolist() == [128, 255]


@pytest.mark.slow
def test_the_costliest_pages_stay_inside_a_small_pod():
    with pytest.raises(TooLargeError):
        read(rectangles(4_000_000))
    pdf, samples = Pdf(), b"\x80" * (3 * 4000**2)
    pictures = {f"I{n}": pdf.picture(4000, 4000, samples, "/ColorSpace/DeviceRGB") for n in range(16)}
    pdf.page("".join(placed(f"I{n}", n % 4 * 100, n // 4 * 100, 100, 100) for n in range(16)), (400, 400), **pictures)
    assert np.abs(read(pdf.bytes()).pixels[5:-5, 5:-5] - 128.0).max() <= 1


@pytest.mark.slow
def test_one_child_draws_a_long_scan_in_flat_memory():
    pdf, rng = Pdf(), random.Random(0)
    for _ in range(200):
        pdf.page(placed("I", 0, 0, 72, 72), (72, 72), I=pdf.picture(300, 300, rng.randbytes(300**2)))

    async def main():
        async with new_request() as request, open_file(request, pdf.bytes()) as file:
            marks = {}
            for number in range(1, 201):
                async with file.page(number):
                    if number in (20, 200):
                        (process,) = readers()
                        marks[number] = process.pid, request.most, peak_bytes(process)
            assert marks[200][:2] == marks[20][:2]
            assert marks[200][2] < marks[20][2] + 5 * MIB  # The 180 pages between are 16 MiB of the file.

    asyncio.run(main())


def test_slow_pdfs_hold_up_neither_a_picture_nor_another_pdf_and_end_when_cancelled():
    async def main():
        async with new_core() as core:
            with CountingRequest(core) as slow, CountingRequest(core) as quick:
                tasks = [asyncio.create_task(read_with(slow, endless())) for _ in range(2)]
                children = await drawing(2)
                for data in (saved(Image.new("RGB", (64, 64))), ordinary()):
                    assert (await read_with(quick, data)).pixels.min() == 0
                assert all(task.cancel() for task in tasks)
                await asyncio.wait(tasks)
                assert (slow.held, [each.is_running() for each in children]) == (0, [False, False])

    asyncio.run(main())


@pytest.mark.slow
def test_a_crowd_of_pdfs_waits_without_children():
    async def main():
        async with new_request() as request:
            await read_with(request, ordinary())
            for_one = request.most
            await asyncio.gather(*(read_with(request, ordinary()) for _ in range(7)))
            assert request.most <= 4 * for_one

    asyncio.run(main())


@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP])
def test_a_child_that_is_killed_or_starved_is_no_fault_of_the_file(fate, monkeypatch):
    async def main():
        async with new_request() as request, open_file(request, Pdf().page(text("one")).again(1).bytes()) as file:
            readers()[0].send_signal(fate)
            with monkeypatch.context() as patch, pytest.raises(BusyError, match="try again"):
                patch.setattr(child, "STARVED_SECONDS", 0.05)
                async with file.page(1):
                    pass
            async with file.page(1) as page:
                assert page.pixels.min() == 0

    asyncio.run(main())


@pytest.mark.slow
def test_a_page_that_takes_too_much_cpu_time_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_CPU_SECONDS", 0.3)
    with pytest.raises(TooLargeError, match=r"page 1 is too costly.*CPU time"):
        read(endless())


def test_a_server_without_file_descriptors_is_busy():
    async def main():
        async with new_request() as request:
            await read_with(request, saved(Image.new("RGB", (1, 1))))
            soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
            resource.setrlimit(resource.RLIMIT_NOFILE, (0, hard))
            try:
                with pytest.raises(BusyError, match="cannot start a process"):
                    await read_with(request, ordinary())
            finally:
                resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))

    asyncio.run(main())


@pytest.mark.slow
def test_a_child_gets_no_secret_and_dies_with_the_server():
    program = "from tests.pictures.files import pdfs, reading; reading.read(pdfs.endless())"
    with subprocess.Popen([sys.executable, "-c", program], cwd=ROOT, env=os.environ | {"API_KEY": "secret"}) as server:
        try:
            (process,) = asyncio.run(drawing(server=server.pid))
            assert "API_KEY" not in process.environ()
            process.suspend()  # so that it is not the end of its page that ends it
        finally:
            server.kill()

    def has_ended():
        with suppress(psutil.NoSuchProcess):
            return process.status() == psutil.STATUS_ZOMBIE
        return True

    wait_until(has_ended)


def test_a_confined_child_can_neither_read_nor_write_the_servers_files(tmp_path):
    try:
        get_abi_version()
    except (LandlockError, OSError):
        pytest.skip("this kernel has no Landlock")
    (key := tmp_path / "key").write_text("secret")
    program = f"""
from readers.confinement import confine
confine()
for mode in "rw":
    try:
        open({str(key)!r}, mode)
    except PermissionError:
        print("denied")
"""
    result = subprocess.run([sys.executable, "-c", program], cwd=Path(files.__file__).parent, capture_output=True)
    assert result.stdout.split() == [b"denied"] * 2


@pytest.mark.slow
def test_the_metrics_count_a_child_and_it_ends_when_its_client_leaves(server):
    def metric(name):
        lines = httpx.get(f"{server.url}/metrics").text.splitlines()
        return next(float(line.split()[1]) for line in lines if line.startswith(f"oarlock_{name} "))

    data, address = endless(), httpx.URL(server.url)
    with socket.create_connection((address.host, address.port)) as client:
        client.sendall(b"POST /v1/models/shapes/image HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n" % len(data))
        client.sendall(data)
        wait_until(lambda: metric("children_resident_bytes") > 40 * MIB)
        assert metric("workers_busy") == 0
        seconds = metric("children_cpu_seconds_total")
    wait_until(lambda: metric("request_bytes") == 0)
    assert metric("children_resident_bytes") == 0
    assert metric("children_cpu_seconds_total") >= seconds - 0.02 > 0
