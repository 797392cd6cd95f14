import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from helmhold.adapters.shared_reads import SharedReads
from helmhold.sandbox.processes import wait_for


def test_callers_share_only_a_read_that_begins_after_they_ask():
    reads, begun, finish, versions = SharedReads(), threading.Event(), threading.Event(), iter(range(10))

    def fetch():
        version = next(versions)
        begun.set()
        finish.wait()
        return version

    with ThreadPoolExecutor(6) as pool:
        first = pool.submit(reads.read, "key", fetch)
        begun.wait()
        later = [pool.submit(reads.read, "key", fetch) for _ in range(5)]
        wait_for(lambda: reads._queues["key"].callers == 6, "every caller to arrive")
        finish.set()
    assert [first.result(), *(each.result() for each in later)] == [0, 1, 1, 1, 1, 1]


def test_callers_that_wait_together_are_asked_about_in_one_read():
    reads, begun, finish = SharedReads(), threading.Event(), threading.Event()

    def fetch(items):
        begun.set()
        finish.wait()
        return "".join(sorted(items))

    with ThreadPoolExecutor(4) as pool:
        first = pool.submit(reads.read_together, "key", "a", fetch)
        begun.wait()
        later = [pool.submit(reads.read_together, "key", item, fetch) for item in "bcb"]
        wait_for(lambda: reads._queues["key"].callers == 4, "every caller to arrive")
        finish.set()
    assert [first.result(), *(each.result() for each in later)] == ["a", "bc", "bc", "bc"]


def test_a_failure_is_not_remembered():
    reads = SharedReads()
    with pytest.raises(ZeroDivisionError):
        reads.read("key", lambda: 1 / 0)
    assert reads.read("key", lambda: 2) == 2
