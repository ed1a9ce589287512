import multiprocessing
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from oarlock.errors import BusyError, DeadlineError, RunCancelledError, TooLargeError
from oarlock.runtime import pool as pool_module
from oarlock.runtime.control import Cancellation, Control
from oarlock.runtime.memory import HOST_ALLOCATOR as HOST
from oarlock.runtime.memory import Allocator, Chunk, Space
from oarlock.runtime.pool import POOL, ScopePool
from tests.support.server import wait_until

MIB = 1 << 20


@pytest.fixture
def pool():
    pool = ScopePool()
    pool.set_limits(host=10 * MIB)
    return pool


def test_the_most_recent_scope_that_fits_is_leased(pool):
    with pool.lease({HOST: MIB}) as small, pool.lease({HOST: 4 * MIB}) as large:
        pass
    with pool.lease({HOST: MIB}) as first:
        pass
    with pool.lease({HOST: 3 * MIB}) as second:
        assert (first, second, pool.stats().allocations) == (small, large, 2)


def test_idle_scopes_make_room(pool):
    with pool.lease({HOST: 4 * MIB}), pool.lease({HOST: 4 * MIB}):
        pass
    with pool.lease({HOST: 9 * MIB}):
        assert (pool.stats().idle, pool.stats().host_bytes) == (0, 9 * MIB)


def test_a_lease_waits_for_other_runs_until_its_deadline(pool):
    served = threading.Event()

    def wait_for_room():
        with pool.lease({HOST: 6 * MIB}):
            served.set()

    with pool.lease({HOST: 6 * MIB}):
        with pytest.raises(DeadlineError), pool.lease({HOST: 6 * MIB}, Control(time.monotonic() + 0.01)):
            pass
        threading.Thread(target=wait_for_room).start()
        assert not served.wait(0.05)
    assert served.wait(30)


def test_the_number_of_scopes_is_bounded(pool):
    pool.set_limits(scopes=1)
    with pool.lease({}), pytest.raises(DeadlineError), pool.lease({}, Control(time.monotonic())):
        pass


def test_growth_during_a_run_never_waits(pool):
    with pool.lease({HOST: 6 * MIB}), pool.lease({HOST: MIB}) as scope, pytest.raises(BusyError):
        scope.arenas[HOST].take(5 * MIB)


def test_weights_make_a_request_too_large_but_request_bodies_only_make_it_wait_its_turn(pool):
    with pool.reserve(6 * MIB, lasting=True), pytest.raises(TooLargeError), pool.lease({HOST: 6 * MIB}):
        pass
    with pool.reserve(6 * MIB), pytest.raises(BusyError), pool.lease({HOST: 6 * MIB}):
        pass
    assert pool.stats().reserved_host_bytes == pool.stats().leased == 0


def test_an_arena_that_grew_serves_the_same_run_again_without_allocating(pool):
    counts = []
    for _ in range(3):
        with pool.lease({HOST: MIB}) as scope:
            regions = [scope.arenas[HOST].take(MIB) for _ in range(3)]
            assert len({region.address for region in regions}) == 3
        counts.append(pool.stats().allocations)
    assert counts[0] == counts[2]


def test_idle_memory_goes_back_by_itself(pool, monkeypatch):
    monkeypatch.setattr(pool_module, "IDLE_SECONDS", 0.02)
    with pool.lease({HOST: MIB}):
        assert pool.stats().host_bytes == MIB
    wait_until(lambda: pool.stats().host_bytes == 0)


def test_a_run_that_outgrows_the_whole_budget_is_too_large_rather_than_unlucky(pool):
    with pytest.raises(TooLargeError), pool.lease({}) as scope:
        for _ in range(3):
            scope.arenas[HOST].take(4 * MIB)


def test_room_left_over_from_an_earlier_run_does_not_keep_the_server_busy(pool):
    with pool.lease({HOST: 6 * MIB}):
        pass
    with pool.lease({}) as scope:
        assert scope.arenas[HOST].take(7 * MIB).array.size == 7 * MIB
    with pytest.raises(BusyError), pool.lease({}) as scope:
        scope.arenas[HOST].take(MIB)
        scope.arenas[HOST].take(7 * MIB)
    with pool.lease({}) as scope:
        assert [scope.arenas[HOST].take(size * MIB).array.size for size in (1, 7)] == [MIB, 7 * MIB]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_does_not_wait_for_threads_that_it_lacks():
    leased, forked = threading.Event(), threading.Event()

    def hold():
        with POOL.lease({HOST: MIB}):
            leased.set()
            forked.wait(30)

    def in_child():
        POOL.set_limits(scopes=1)
        with POOL.lease({HOST: MIB}, Control(time.monotonic() + 1)):
            assert POOL.stats().leased == 1

    (holder := threading.Thread(target=hold)).start()
    assert leased.wait(30)
    (child := multiprocessing.get_context("fork").Process(target=in_child)).start()
    forked.set()
    holder.join()
    child.join(30)
    assert child.exitcode == 0


def test_a_cancellation_ends_the_wait_for_a_scope(pool):
    cancellation = Cancellation()
    threading.Timer(0.02, cancellation.cancel).start()
    with pool.lease({HOST: 6 * MIB}), pytest.raises(RunCancelledError):
        pool.lease({HOST: 6 * MIB}, Control(cancellation=cancellation)).__enter__()


@pytest.mark.parametrize("slow", ["allocate", "free"])
def test_other_requests_go_on_while_one_allocates_or_frees(pool, slow):
    entered, proceed = threading.Event(), threading.Event()

    def stall(name):
        if name == slow:
            entered.set()
            proceed.wait(30)

    class Slow(Allocator):
        space = Space.DEVICE

        def allocate(self, size):
            return stall("allocate") or Chunk(0, size)

        def free(self, chunk):
            stall("free")

    def grow_and_trim():
        with pool.lease({Slow(): MIB}):
            pass
        pool.trim()

    with ThreadPoolExecutor(1) as thread:
        with pool.lease({HOST: MIB}):
            done = thread.submit(grow_and_trim)
            assert entered.wait(30)
        with pool.lease({HOST: MIB}), pool.reserve(MIB):
            assert not done.done()
        proceed.set()
        done.result()


def test_many_threads_share_a_tight_budget_without_a_refusal_or_a_leak(pool):
    def work(seed):
        for size in random.Random(seed).choices(range(1, 10), k=40):
            with pool.lease({HOST: size * MIB}) as scope:
                assert scope.arenas[HOST].capacity >= size * MIB and pool.stats().host_bytes <= 10 * MIB

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(work, range(8)))
    pool.trim()
    assert pool.stats().host_bytes == pool.stats().leased == 0
