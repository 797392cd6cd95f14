"""Runs the real `helmhold` command over and over, and ends each life with SIGKILL right after its first write.

So the process dies between every two steps that it takes. It forks each life from a parent
that has done the imports, which makes a restart quick.
"""

import itertools
import json
import os
import signal
import sys
import threading
from pathlib import Path

from helmhold.adapters.kubernetes import Kube
from helmhold.adapters.store import Store
from helmhold.cli import main
from helmhold.model.base import dig, digest
from helmhold.model.names import KEPT, LATEST_HOLD


def die_after(owner, name, is_a_step):
    original = getattr(owner, name)

    def wrapped(self, *args, **kwargs):
        result = original(self, *args, **kwargs)
        # These two threads only register. The others take the steps.
        is_registering = threading.current_thread().name in ("MainThread", "webhook-path")
        if not is_registering and is_a_step(*args) and not _is_written_again(args, kwargs):
            print(f"KILLED after {name} {' '.join(arg for arg in args[:2] if isinstance(arg, str))}", flush=True)
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    setattr(owner, name, wrapped)


def _is_a_write(method, path, *_):
    """An access review is a POST that only asks, and every life asks again. An Event is no step."""
    return method != "GET" and not path.endswith(("/selfsubjectaccessreviews", "/events"))


def _is_written_again(args, options):
    return _keeps_again(options) or _announces_again(options) or _is_a_repeat(args, options)


def _was_seen(marker):
    is_repeat = marker.exists()
    marker.touch()
    return is_repeat


def _announces_again(options):
    """No life knows what the one before it has announced. Saying the same again changes nothing."""
    latest = dig(options, "body", "metadata", "annotations", LATEST_HOLD)
    return latest and _was_seen(Path(os.environ["HELMHOLD_STATE_DIR"]) / f"died-announcing-{digest(latest)}")


def _keeps_again(options):
    """The gate writes to the volume before each delete that it admits, so dying there every time would admit none."""
    kept = json.loads(dig(options, "body", "metadata", "annotations", KEPT) or "{}")
    if not kept or "until" in kept:
        return False
    return _was_seen(Path(os.environ["HELMHOLD_STATE_DIR"]) / f"died-keeping-{kept['volume']}")


def _is_a_repeat(args, options):
    """A migration starts a phase again from its first write. With DIE_ONCE, each write is died after only once."""
    if not (folder := os.environ.get("DIE_ONCE")):
        return False
    body = options.get("body") or {}
    fields = [sorted(dig(body, *path) or ()) for path in ((), ("spec",), ("metadata", "annotations"))]
    seen = Path(folder) / digest(
        args[:2], fields, dig(body, "status", "migration", "phase"), dig(body, "spec", "suspend")
    )
    return _was_seen(seen)


def leave_definitions_alone():
    """The first life has applied them, and the API server would compile each of their rules again for every other."""
    apply = Kube.apply
    definitions = ("CustomResourceDefinition", "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding")

    def unless_a_definition(kube, obj, *args, **kwargs):
        is_registering = threading.current_thread() is threading.main_thread()
        if is_registering and obj["kind"] in definitions:
            return obj
        return apply(kube, obj, *args, **kwargs)

    Kube.apply = unless_a_definition


if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parents[2]))
    import tests.support.warm  # noqa: F401

    for deaths in itertools.count():
        if not (life := os.fork()):
            if deaths:
                leave_definitions_alone()
            die_after(Kube, "request", _is_a_write)
            die_after(Store, "create", lambda path, *_: path.startswith("snapshots/"))
            sys.exit(main())
        os.waitpid(life, 0)
