import pytest

from oarlock.backends.cpu import library, threads


@pytest.fixture(params=library.instruction_sets())
def instruction_set(request, monkeypatch):
    monkeypatch.setenv(library.FORCING_VARIABLE, request.param)


@pytest.fixture
def three_threads():
    before = threads.thread_count()
    threads.set_thread_count(3)
    yield
    threads.set_thread_count(before)
