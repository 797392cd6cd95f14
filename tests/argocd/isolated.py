"""Runs programs in a network namespace of their own, from which one loopback port of the host can be reached.

The application controller's metrics server binds every address, and has no setting against that.

    python isolated.py PORT PROGRAMS    # PROGRAMS is JSON: a list of [name, command]
"""

import contextlib
import fcntl
import json
import os
import socket
import struct
import subprocess
import sys
import threading
from pathlib import Path

UNSHARE = ("unshare", "--net") if os.geteuid() == 0 else ("unshare", "--map-root-user", "--net")
_SET_INTERFACE_FLAGS, _UP = 0x8914, 0x1


def outside(port, programs):
    """A socket stays in the namespace in which it was made, so this process can accept the connections made inside."""
    ours, theirs = socket.socketpair()
    inner = subprocess.Popen(
        [*UNSHARE, sys.executable, "-I", __file__, port, programs, str(theirs.fileno())], pass_fds=[theirs.fileno()]
    )
    theirs.close()
    _, (listening,), _, _ = socket.recv_fds(ours, 1, 1)
    threading.Thread(target=_relay, args=(socket.socket(fileno=listening), int(port)), daemon=True).start()
    sys.exit(inner.wait())


def inside(port, programs, channel):
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    with socket.create_server(("127.0.0.1", int(port))) as listener, socket.socket(fileno=int(channel)) as parent:
        socket.send_fds(parent, [b"."], [listener.fileno()])
    names = {}
    for name, command in json.loads(programs):
        with Path(os.environ["HOME"], f"{name}.log").open("ab") as log:
            env = os.environ | {"ARGOCD_BINARY_NAME": name}
            names[subprocess.Popen(command, stdout=log, stderr=log, env=env).pid] = name
    sys.exit(f"{names[os.wait()[0]]} has exited")


def _relay(listener, port):
    while True:
        near, _ = listener.accept()
        far = socket.create_connection(("127.0.0.1", port))
        for source, sink in ((near, far), (far, near)):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=_copy, args=(source, sink), daemon=True).start()


def _copy(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(2**16):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


if __name__ == "__main__":
    (outside if len(sys.argv) == 3 else inside)(*sys.argv[1:])
