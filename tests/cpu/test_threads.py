import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from oarlock.backends.cpu.backend import CpuBackend
from oarlock.backends.cpu.library import FORCING_VARIABLE
from oarlock.backends.cpu.peaks import measure_peaks
from oarlock.backends.cpu.threads import available_cores
from oarlock.errors import DeviceError
from oarlock.ops.elementwise import Unary
from tests.cpu.support import Case, run

pytestmark = pytest.mark.usefixtures("three_threads")

FORK = """
import os
from oarlock.backends.cpu.threads import set_thread_count
from tests.cpu.test_threads import network, run

set_thread_count(3)
executor, requests = network()
before = run(executor, requests[0])[0]
if os.fork():
    raise SystemExit(os.waitstatus_to_exitcode(os.wait()[1]))
same = (run(executor, requests[0])[0] == before).all()
os._exit(0 if same and len(os.listdir("/proc/self/task")) >= 3 else 1)
"""


def network():
    case = Case()
    y = case.conv(case.floats((1, 3, 8, 8)), 3, 16, 3)
    for _ in range(4):
        y = case.emit(Unary("relu"), case.conv(y, 16, 16, 3))
    return case.executor(y), [{"input0": case.random(1, 3, 9 + 5 * index, 60 - 3 * index)} for index in range(8)]


def test_concurrent_runs_get_their_serial_answers():
    executor, requests = network()
    serial = [run(executor, request)[0].tobytes() for request in requests]
    with ThreadPoolExecutor(6) as callers:
        assert list(callers.map(lambda request: run(executor, request)[0].tobytes(), requests * 20)) == serial * 20


def test_idle_threads_sleep():
    executor, requests = network()
    run(executor, requests[-1])

    def states():
        stats = (task / "stat" for task in Path("/proc/self/task").iterdir())
        return [text.rsplit(") ")[1][0] for stat in stats if "(oarlock-kernel)" in (text := stat.read_text())]

    deadline = time.monotonic() + 10
    while "R" in states() and time.monotonic() < deadline:
        time.sleep(0.01)
    assert len(states()) >= 2 and "R" not in states()


def test_the_child_of_a_fork_starts_threads_of_its_own():
    subprocess.run([sys.executable, "-c", FORK], cwd=Path(__file__).parents[2], check=True, timeout=60)


def test_denormals_are_flushed_in_kernels_but_not_in_the_caller():
    case, tiny = Case(), np.full(100_000, 1e-30, np.float32)
    executor = case.executor(case.emit(Unary("affine", 1e-10, 0), case.given(tiny)))
    assert not run(executor, {"input0": tiny})[0].any()
    assert (tiny * np.float32(1e-10)).all()


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        ("0::/pod/box", {"pod/box/cpu.max": "max 100000", "pod/cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("0::/", {"cpu.max": "6400000 100000"}, 8),
        (
            "4:cpu,cpuacct:/docker/1",
            {"cpu,cpuacct/cpu.cfs_quota_us": "2000", "cpu,cpuacct/cpu.cfs_period_us": "1000"},
            2,
        ),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "1000"}, 8),
        ("", {}, 8),
    ],
)
def test_available_cores_heed_a_containers_quota(groups, files, cores, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8))
    for name, text in {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{k}": v for k, v in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text and text + "\n")
    assert available_cores(tmp_path) == cores


def test_a_build_that_the_processor_lacks_is_refused(monkeypatch):
    monkeypatch.setenv(FORCING_VARIABLE, "sve")
    with pytest.raises(DeviceError, match="portable"):
        CpuBackend()


def test_peaks_are_plausible():
    peaks = measure_peaks(1)
    assert 0.01 < peaks.gflops < 2000 and 0.01 < peaks.gigabytes_per_second < 2000
