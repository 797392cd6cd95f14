"""The images that users would pull from a registry, put together from Debian's packages instead."""

import os

from tests.node import packages
from tests.node.commands import run
from tests.node.images.layers import Image, Layer

PAUSE = "node.test/pause:1"
POSTGRES = "node.test/postgres:15"

_PATH = "/usr/local/bin:/usr/bin:/bin"
_USERS = "root:x:0:0::/root:/bin/sh\npostgres:x:999:999::/tmp:/bin/sh\n"


def pause():
    """It holds a Pod's namespaces open."""
    layer = Layer.of("catatonit", lambda root: packages.unpack(["catatonit"], root))
    return Image((layer,)).with_config(Entrypoint=["/usr/bin/catatonit", "-P"])


def postgres():
    image = Image((_system("postgresql-15"),), {"PATH": f"/usr/lib/postgresql/15/bin:{_PATH}"})
    # After SIGTERM, PostgreSQL would wait for its clients to leave.
    return image.with_config(User="999:999", StopSignal="SIGINT")


def python():
    """It stands in for python:3.11-slim."""

    def add_command(root):
        (root / "usr/local/bin").mkdir(parents=True)
        (root / "usr/local/bin/python").symlink_to("/usr/bin/python3.11")

    layers = (_system("python3.11-venv"), Layer.of("the command python", add_command))
    return Image(layers, {"PATH": _PATH, "LANG": "C.UTF-8"})


def _system(package):
    """A package, what it depends on, and BusyBox for a shell. This also does the work of their install scripts."""

    def fill(root):
        packages.unpack(packages.with_dependencies([package, "busybox-static", "ca-certificates"]), root)
        for applet in run(root / "bin/busybox", "--list").stdout.split():
            if not os.path.lexists(root / "bin" / applet):
                (root / "bin" / applet).symlink_to("busybox")
        for folder in ("tmp", "proc", "dev", "root"):
            (root / folder).mkdir(exist_ok=True)
        (root / "tmp").chmod(0o1777)
        (root / "etc/passwd").write_text(_USERS)
        authorities = sorted(root.glob("usr/share/ca-certificates/mozilla/*.crt"))
        (root / "etc/ssl/certs/ca-certificates.crt").write_text("\n".join(each.read_text() for each in authorities))

    return Layer.of(("system", package, _USERS), fill)
