from helmhold.adapters.stalls import PROBE_SECONDS, Stalls


class Server:
    def __init__(self):
        self.now, self.probes, self.hangs = 100.0, 0, True
        self.stalls = Stalls(lambda: self.now)

    def is_stalled(self):
        return self.stalls.is_stalled(self._probe)

    def _probe(self):
        self.probes += 1
        self.now += PROBE_SECONDS if self.hangs else 0.1


def test_a_quick_failure_changes_nothing():
    server = Server()
    server.stalls.note_failure(server.now - 0.3)
    assert (server.is_stalled(), server.probes) == (False, 0)


def test_one_slow_failure_of_a_working_server_fails_no_other_call():
    server = Server()
    server.hangs = False
    server.stalls.note_failure(server.now - 30)
    assert (server.is_stalled(), server.is_stalled(), server.probes) == (False, False, 1)


def test_callers_wait_only_for_an_occasional_probe_until_the_server_is_back():
    server = Server()
    server.stalls.note_failure(server.now - 30)
    assert (all(server.is_stalled() for _ in range(100)), server.probes) == (True, 1)
    server.hangs = False
    server.now += 5
    assert (server.is_stalled(), server.probes) == (False, 2)
