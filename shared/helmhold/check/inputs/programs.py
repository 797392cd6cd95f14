"""Runs a program on files that anyone may have written: with no shell, in an empty folder, and within limits."""

import contextlib
import os
import resource
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

MAX_SECONDS = 60
MAX_OUTPUT_BYTES = 64 * 2**20
MAX_MEMORY_BYTES = 2 * 2**30


class ProgramFailed(Exception):
    """The message completes a sentence that starts with the program's name, and quotes none of its output."""


class TooSlow(ProgramFailed):
    pass


def run_on_copy(command: Sequence[str], files: Mapping[str, bytes], folder: str, online: bool) -> str:
    """Write the files to a temporary folder, run the command in `folder` there, and return what it prints.

    Only if it is `online` does it get this process's environment, with Git on the path and the user's credentials.
    """
    with tempfile.TemporaryDirectory(prefix="helmhold-") as scratch, tempfile.TemporaryFile() as output:
        # A path may start with `..`, and must still end up inside the temporary folder.
        depth = max(path.split("/").count("..") for path in (*files, folder))
        top = Path(scratch, "files", *["up"] * depth)
        try:
            for path, content in files.items():
                if not (file := Path(os.path.normpath(top / path))).is_relative_to(scratch):
                    raise ProgramFailed("would be given a file outside its folder")
                file.parent.mkdir(parents=True, exist_ok=True)
                # Where names ignore case, one file could otherwise replace another.
                with file.open("xb") as stream:
                    stream.write(content)
            process = subprocess.Popen(
                command,
                cwd=os.path.normpath(top / folder),
                env=None if online else {"HOME": scratch, "TMPDIR": scratch, "PATH": str(Path(scratch, "nothing"))},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
                preexec_fn=_limit,
            )
        except (OSError, ValueError):
            raise ProgramFailed("cannot be started on these files") from None
        try:
            if process.wait(MAX_SECONDS):
                raise ProgramFailed("fails")
        except subprocess.TimeoutExpired:
            raise TooSlow(f"takes more than {MAX_SECONDS} s") from None
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
        output.seek(0)
        return output.read().decode(errors="replace")


def _limit() -> None:
    for limit, value in ((resource.RLIMIT_FSIZE, MAX_OUTPUT_BYTES), (resource.RLIMIT_DATA, MAX_MEMORY_BYTES)):
        # A lower limit may be in force already.
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(limit, (value, value))
