"""Runs programs and waits for conditions, with failures that say what happened."""

import shlex
import subprocess
import time

# A command with this prefix is killed when the tests die, however they die. Start it from the main thread:
# the kernel sends the signal when the parent's thread ends.
DIES_WITH_THE_TESTS = ("setpriv", "--pdeathsig", "KILL")


def run(*command, exit_code=0, stdin="", timeout=240, **options):
    """Run a command to its end. With `exit_code=None`, any exit code will do."""
    words = [str(word) for word in command]
    result = subprocess.run(words, input=stdin, capture_output=True, text=True, timeout=timeout, **options)
    if exit_code is not None and result.returncode != exit_code:
        raise AssertionError(f"{shlex.join(words)} exited with {result.returncode}:\n{result.stdout}{result.stderr}")
    return result


def wait_for(probe, goal, timeout=180):
    """Return the probe's first true result."""
    deadline = time.monotonic() + timeout
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {goal}")
        time.sleep(0.5)
    return result
