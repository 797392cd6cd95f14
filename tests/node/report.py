"""What a failed test shows of the node, whose disk is gone when the run ends."""

import contextlib
import subprocess

from tests.node.machine.node import PoweredOff

_QUESTIONS = {
    "Pods and volumes": ("get", "pods,persistentvolumeclaims,persistentvolumes", "--all-namespaces"),
    "events": ("events", "--all-namespaces"),
    "Holds": ("get", "holds", "--all-namespaces", "--output=yaml"),
}


def sections(node):
    """Pairs of a title and a text."""
    found = [(f"service {log.stem}", _tail(node.log(log.stem), 8)) for log in sorted(node.disk.glob("logs/*.log"))]
    for log in sorted(node.disk.glob("var/log/pods/*/*/*.log")):
        found.append((f"Pod {log.parent.parent.name}", _tail(log.read_text(errors="replace"), 30)))
    with contextlib.suppress(PoweredOff, subprocess.TimeoutExpired):
        for title, arguments in _QUESTIONS.items():
            found.append((title, _tail(node.kubectl(*arguments, exit_code=None, timeout=20).stdout, 150)))
    return [(title, text) for title, text in found if text]


def _tail(text, lines):
    return "\n".join(line[:400] for line in text.splitlines()[-lines:])
