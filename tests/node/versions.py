"""A version of helmhold as a user would deploy it: its chart, and the image that its Dockerfile makes."""

from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.node import packages
from tests.node.commands import run
from tests.node.images import debian, dockerfile
from tests.node.images.layers import Image
from tests.node.machine.janitor import REPOSITORY

IMAGE = "node.test/helmhold"
_RELEASED = "f98bdf011649a88e9aeac34cf1d48b9941dc66aa"


@dataclass(frozen=True)
class Version:
    tag: str
    chart: Path
    image: Image


def working_tree():
    return _build("working-tree", REPOSITORY)


def released():
    """The last release, from the project's history."""

    def check_out(folder):
        # With the usual modes, its requirements share a layer with those of the working tree.
        archive = ("git", "-C", REPOSITORY, "-c", "tar.umask=022", "archive", f"--output={folder}/tar", _RELEASED)
        if run(*archive, exit_code=None).returncode != 0:
            pytest.skip(f"commit {_RELEASED[:7]} is not in this checkout's history")
        run("tar", "--extract", "--file=tar", cwd=folder)
        (folder / "tar").unlink()

    return _build("released", packages.cached(f"source-{_RELEASED[:7]}", check_out))


def _build(tag, source):
    image = dockerfile.build(source / "infra/Dockerfile", source, {"python:3.11-slim": debian.python()})
    return Version(tag, source / "infra/chart", image)
