"""The store in JetStream does what a folder does."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

from helmhold.adapters.nats.store import NatsStore
from helmhold.adapters.store import Store, StoreError
from helmhold.model.base import utc_now
from helmhold.sandbox.processes import wait_for
from tests.support.nats import NatsServer


@pytest.fixture
def server(tmp_path):
    with NatsServer(tmp_path / "nats") as server:
        yield server


@pytest.fixture(params=["folder", "NATS"])
def store(request, tmp_path):
    if request.param == "folder":
        return Store(str(tmp_path / "store"), create=True)
    return NatsStore(request.getfixturevalue("server").connect_with_streams(), patient=True)


def test_files_are_written_listed_and_deleted(store):
    files = {"notify/a/b.1": b"", "notify/a/b/c": b"\xff", "notify/a/~2E d": b"2", "notify/ab/c": b"text" * 2**21}
    assert (store.get("notify/a/b.1"), store.paths("notify")) == (None, [])
    for path, content in files.items():
        store.put(path, b"earlier")
        store.put(path, content)
    assert {path: store.get(path) for path in store.paths("notify")} == files
    assert store.paths("notify/a") == sorted(files)[:3]
    assert store.written_before("notify/ab", utc_now() + timedelta(hours=1)) == ["notify/ab/c"]
    assert store.written_before("notify", utc_now() - timedelta(hours=1)) == []
    for _ in range(2):
        store.delete("notify/a/b.1")
    assert (store.get("notify/a/b.1"), store.paths("notify"), store.paths("audit")) == (None, sorted(files)[1:], [])


def test_one_of_many_racing_callers_creates_a_file_also_after_it_was_deleted(store):
    with ThreadPoolExecutor(8) as pool:
        for _ in range(5):
            won = list(pool.map(lambda number: store.create("audit/lock", b"%d" % number), range(8)))
            assert (sum(won), store.get("audit/lock")) == (1, b"%d" % won.index(True))
            list(pool.map(store.delete, ["audit/lock"] * 8))


def test_a_patient_store_waits_for_nats_and_knows_its_own_write(server, caplog):
    store = NatsStore(server.connect_with_streams(), patient=True)
    with ThreadPoolExecutor(1) as pool:
        server.process.signal(signal.SIGSTOP)
        try:
            created = pool.submit(store.create, "notify/lock", b"ours")
            wait_for(lambda: "cannot write to" in caplog.text or "NATS at" in caplog.text, "a try to time out")
        finally:
            server.process.signal(signal.SIGCONT)
        assert created.result()
    server.start()
    assert store.get("notify/lock") == b"ours"
    with pytest.raises(StoreError, match="max_payload"):
        store.put("notify/noise", os.urandom(5 * 2**20))
