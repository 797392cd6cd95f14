"""Central remediate and a cluster that accepts connections and never answers."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from pyrage.x25519 import Identity

from helmhold.adapters.kubernetes import Unreachable
from helmhold.model.events import Event, Finding
from helmhold.settings import load_settings
from helmhold.wiring import fleet
from tests.support.kubeconfigs import write_kubeconfig


def test_a_cluster_that_stays_down_ties_up_one_thread(tmp_path, monkeypatch):
    monkeypatch.setattr(fleet, "_READ_SECONDS", 0.3)
    monkeypatch.setattr(fleet, "_LEAVE_ALONE_SECONDS", 0)

    def failure(_):
        with pytest.raises(Unreachable) as raised:
            list(handle(Event("hung", Finding(message="", hold="db"))))
        return str(raised.value)

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(4) as pool:
        kubeconfig = write_kubeconfig(tmp_path, listener.getsockname()[1], "hung")
        clusters, key = json.dumps({"hung": {"kubeconfig": str(kubeconfig)}}), str(Identity.generate().to_public())
        handle = fleet.remediate_handler(load_settings(store=str(tmp_path), recipients=[key], clusters=clusters))
        tried = [sum("cannot reach" in each for each in pool.map(failure, range(4))) for _ in range(3)]
    assert tried == [4, 1, 1]
