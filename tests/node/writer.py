"""A client outside the cluster, which keeps committing rows and remembers each that the database acknowledged."""

import contextlib
import itertools
import subprocess
import threading


class Writer:
    """`commit` inserts a number, and says whether the database acknowledged it."""

    def __init__(self, commit):
        self.acknowledged = []
        self._commit = commit
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._write, daemon=True)

    def start(self):
        self._thread.start()

    def stop(self):
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join()

    def _write(self):
        # No number is tried twice, because a commit that got no answer may have happened.
        for number in itertools.count():
            committed = False
            with contextlib.suppress(subprocess.TimeoutExpired):
                committed = self._commit(number)
            if committed:
                self.acknowledged.append(number)
            if self._stopping.wait(0.2 if committed else 1):
                return
