"""Turns the paths that were given into trees."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from helmhold.check.inputs.disk import DiskTree
from helmhold.check.inputs.git import Repository
from helmhold.check.model.tree import MAX_FILE_BYTES, Tree
from helmhold.model.errors import BadInput

STDIN = "-"


@dataclass(frozen=True)
class Source:
    tree: Tree
    # The files and folders in it to check.
    starts: tuple[str, ...] = (".",)


def from_paths(paths: Sequence[str], may_be_empty: bool = False) -> Source:
    streams, on_disk = {}, []
    for path in paths:
        if path == STDIN:
            if sys.stdin is None:
                raise BadInput("standard input is closed")
            streams["<stdin>"] = _drained(sys.stdin.buffer, "standard input")
        elif path and (Path(path).is_file() or Path(path).is_dir()):
            on_disk.append(Path(os.path.abspath(path)))  # noqa: PTH100 - resolving links would rename the file
        elif path and Path(path).is_fifo():
            # The path is a pipe, such as the shell makes for `<(kustomize build .)`.
            with Path(path).open("rb") as pipe:
                streams[path] = _drained(pipe, path)
        else:
            raise BadInput(f"there is no file or folder {path!r}")
    if not may_be_empty and (empty := next((name for name, content in streams.items() if not content.strip()), None)):
        raise BadInput(f"{empty} is empty. If the command that feeds it failed, nothing would be checked")
    # Paths are made relative to this folder, so that a file has the same name on both sides of the change.
    base = Path(os.path.commonpath([path if path.is_dir() else path.parent for path in on_disk] or [Path.cwd()]))
    starts = (*(path.relative_to(base).as_posix() for path in on_disk), *streams)
    shown = base.relative_to(Path.cwd()) if base.is_relative_to(Path.cwd()) else base
    return Source(DiskTree(shown, streams, _roots(on_disk or [base])), starts)


def _roots(paths: Sequence[Path]) -> set[str]:
    """The Git repositories that the paths are in. A folder that is in none has no known top, so nothing confines it."""
    reals = [Path(os.path.realpath(path)) for path in paths]
    tops = [next((each for each in (real, *real.parents) if os.path.lexists(each / ".git")), None) for real in reals]
    return {str(top) for top in tops} if all(tops) else set()


@contextlib.contextmanager
def from_git(
    ref: str, paths: Sequence[str], tell: Callable[[str], None], only_tracked: bool = False
) -> Iterator[tuple[Source, Source, list[str]]]:
    """A commit, the working tree, and the paths as the repository names them."""
    repository = Repository(Path.cwd())
    # We compare with the merge base, because a merge does not delete what `ref` has gained since then.
    commit = repository.commit_id(ref)
    if not (base := repository.merge_base(commit)):
        tell(f"Comparing with {ref} itself: this clone has no merge base with HEAD. What it gained reads as deleted.")
    elif base != commit:
        tell(f"Comparing with {base[:12]}, the merge base of {ref} and HEAD.")
        ref = base
    with repository.commit(ref) as before:
        after, within = repository.working_tree(only_tracked), []
        for path in paths:
            whole = Path(os.path.realpath(Path(path).parent)) / Path(path).name
            inside = Path(os.path.relpath(whole, repository.top)).as_posix()
            if all(tree.entries(inside) is None and tree.read(inside) is None for tree in (before, after)):
                raise BadInput(f"{path!r} is neither in {ref} nor in the working tree")
            within.append(inside)
        yield Source(before), Source(after), within


def _drained(stream: BinaryIO, name: str) -> bytes:
    try:
        content = stream.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise BadInput(f"cannot read {name}: {error.strerror}") from None
    if len(content) > MAX_FILE_BYTES:
        raise BadInput(f"{name} is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB")
    return content
