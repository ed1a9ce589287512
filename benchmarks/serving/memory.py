"""Does resident memory stay flat?"""

import itertools
import shutil
import statistics
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.harness.cases import ROOT
from benchmarks.serving.traffic import (
    DETECTOR,
    MIB,
    Bench,
    Row,
    below,
    only,
    peak_mib,
    picture_request,
    random_sizes,
    sampling,
    send_all,
)


def growth(what: str, before: float, after: float) -> Row:
    return below(f"{what} ({before / MIB:.0f} to {after / MIB:.0f} MiB)", 100 * (after / before - 1), 5, "%", 1)


def many_shapes(bench: Bench) -> Iterator[Row]:
    sides = range(32, 961, 32)
    sizes = [(960, 960), *(size for size in random_sizes(sides, sides, bench.count(400)) if size != (960, 960))]
    statuses, resident = Counter[int | str](), []
    with bench.serve(bench.models / DETECTOR) as server:
        for size in sizes:
            statuses += send_all(bench.connector(server), [picture_request(size)], clients=1)
            server.http.get("/v2/health/live")  # by its answer, the server has let go of the request before
            resident.append(server.resident_bytes())
        what = f"{len(sizes)} shapes up to 960x960, each on a new connection"
        yield only(what, statuses)
        yield below(f"{what}: peak memory", peak_mib(server), 400, " MiB")
        yield growth(f"{what}: most growth after the largest", resident[0], max(resident))


def soak(bench: Bench) -> Iterator[Row]:
    total, clients = bench.count(10_000), 4
    workloads = [
        (DETECTOR, "x", range(32, 321, 32), range(32, 321, 32), 100),
        ("ppocrv4-rec", "x", [48], range(32, 432), 400),
        ("shapes", "image", range(32, 257), range(32, 257), 1500),
    ]
    largest = [picture_request((hs[-1], ws[-1]), model, name) for model, name, hs, ws, _ in workloads]
    distinct = [
        picture_request(size, model, name)
        for model, name, heights, widths, count in workloads
        for size in random_sizes(heights, widths, count)
    ]
    order = np.random.default_rng(0).permutation(len(distinct))
    requests = [distinct[order[index % len(order)]] for index in range(total)]
    with bench.serve(bench.models / DETECTOR, bench.models / "ppocrv4-rec", ROOT / "models/shapes") as server:
        send_all(bench.connector(server), [request for request in largest for _ in range(2 * clients)], clients)
        with sampling(server.resident_bytes) as resident:
            statuses = send_all(bench.connector(server), requests, clients)
    what = f"{total} requests over {min(total, len(distinct))} shapes and three models"
    tenth = max(len(resident) // 10, 1)
    yield only(what, statuses)
    yield growth(f"{what}: first tenth to last", *map(statistics.median, (resident[:tenth], resident[-tenth:])))


def replacement(bench: Bench) -> Iterator[Row]:
    rounds, over = bench.count(20), threading.Event()
    sizes = random_sizes(range(64, 257, 32), range(64, 257, 32), 49)
    traffic = itertools.takewhile(lambda _: not over.is_set(), itertools.cycle(map(picture_request, sizes)))
    with tempfile.TemporaryDirectory() as root, ThreadPoolExecutor(1) as thread:
        folder = Path(root) / DETECTOR
        shutil.copytree(bench.models / DETECTOR, folder / "1")
        with bench.serve(folder, "--watch") as server:
            statuses = thread.submit(send_all, bench.connector(server), traffic, clients=4)
            resident = []
            try:
                for version in range(2, rounds + 2):
                    shutil.copytree(bench.models / DETECTOR, folder / str(version))
                    server.wait_for_log(rf"model unloaded .* version={version - 1}\n")
                    resident.append(statistics.median(_readings(server.resident_bytes)))
            finally:
                over.set()
            yield only(f"{rounds} new versions under load from 4 clients", statuses.result())
    yield growth(f"{rounds} new versions: first to last", resident[0], resident[-1])


def _readings(read: Callable[[], float]) -> list[float]:
    with sampling(read) as readings:
        time.sleep(0.2)
    return readings
