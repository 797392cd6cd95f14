import threading
from concurrent.futures import ThreadPoolExecutor

from helmhold.adapters.stalls import Stalls
from helmhold.sandbox.processes import wait_for


class Server:
    """It has had one slow failure, and answers no probe until it is let go."""

    def __init__(self, patience, answers=True):
        self.probes, self.let_go, self._answers = 0, threading.Event(), answers
        self.stalls = Stalls(patience)
        self.stalls.note_failure(60)

    def is_stalled(self):
        return self.stalls.is_stalled(self._probe)

    def _probe(self):
        self.probes += 1
        return self.let_go.wait(30) and self._answers


def test_a_quick_failure_starts_no_probe():
    stalls, probes = Stalls(), []
    stalls.note_failure(0.3)
    assert (stalls.is_stalled(lambda: probes.append(1)), probes) == (False, [])


def test_one_slow_failure_of_a_working_server_fails_no_other_call():
    server = Server(patience=30)
    with ThreadPoolExecutor(8) as pool:
        calls = [pool.submit(server.is_stalled) for _ in range(8)]
        wait_for(lambda: server.probes and all(call.running() for call in calls), "the callers to wait")
        server.let_go.set()
    assert ([call.result() for call in calls], server.probes) == ([False] * 8, 1)


def test_calls_fail_until_the_one_probe_is_answered_however_late():
    server = Server(patience=0.01)
    assert all(server.is_stalled() for _ in range(100))
    server.let_go.set()
    wait_for(lambda: not server.is_stalled(), "the stall to end")
    assert server.probes == 1


def test_a_server_that_fails_quickly_is_called_again_and_names_its_own_fault():
    server = Server(patience=30, answers=False)
    server.let_go.set()
    assert not server.is_stalled()
