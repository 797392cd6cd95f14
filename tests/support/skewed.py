"""Runs helmhold on a machine whose wall clock is wrong: `python skewed.py DAYS ARGS...`."""

import sys


def program(days):
    return (sys.executable, __file__, str(days))


def _shift_clocks(seconds):
    import datetime
    import time

    real_time, real_datetime = time.time, datetime.datetime

    class Shifted:
        """Stands in for the name `datetime` in a module. The class itself is built in, and cannot be patched."""

        def __getattr__(self, name):
            return getattr(real_datetime, name)

        def now(self, tz=None):
            return real_datetime.fromtimestamp(time.time(), tz)

    time.time = lambda: real_time() + seconds
    from helmhold.adapters import certificates
    from helmhold.model import base

    # tests/clock/test_one_clock.py sees to it that no other module calls `datetime.now`.
    base.datetime = Shifted()
    certificates.datetime = Shifted()
    assert abs(base.utc_now().timestamp() - real_time() - seconds) < 60


if __name__ == "__main__":
    import runpy

    # This folder has modules with the names of libraries.
    del sys.path[0]
    _shift_clocks(float(sys.argv.pop(1)) * 86400)
    runpy.run_module("helmhold", run_name="__main__")
