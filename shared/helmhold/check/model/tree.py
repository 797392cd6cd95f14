"""Files by relative path, whether they are on disk or in a Git commit."""

import posixpath
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from fnmatch import fnmatchcase

from helmhold.model.errors import BadInput

MAX_FILE_BYTES = 32 * 2**20
MAX_ENTRIES = 200_000
MAX_FOLDER_DEPTH = 64


class Tree(ABC):
    """Paths use `/` and are normalised; the top is `.`."""

    @abstractmethod
    def entries(self, folder: str) -> Mapping[str, bool] | None:
        """Each name in a folder, and whether it is a folder itself. None if there is no such folder."""

    @abstractmethod
    def read(self, path: str) -> bytes | None:
        """None if there is no such regular file."""

    @abstractmethod
    def real(self, path: str) -> str:
        """Where symbolic links lead."""

    def shown(self, path: str) -> str:
        """The path as the user would type it."""
        return path

    def described(self, path: str) -> str:
        """The same, with the side that it is on where the path does not tell."""
        return self.shown(path)

    def folder_named(self, path: str) -> str | None:
        """The folder that a Flux object means. Its path starts at the top of the repository."""
        folder = joined(".", path.lstrip("/"))
        return folder if not folder.startswith("..") and self.entries(folder) is not None else None

    def walk(self, top: str, enters: Callable[[str], bool] = lambda _: True) -> Iterator[str]:
        """The files under a folder, in order."""
        pending: list[tuple[str, tuple[str, ...]]] = [(top, ())]
        seen = 0
        while pending:
            folder, above = pending.pop()
            real = self.real(folder)
            # A link to a folder further up would never end.
            if any(is_within(each, real) for each in above):
                continue
            entries = sorted((self.entries(folder) or {}).items())
            seen += len(entries)
            if seen > MAX_ENTRIES or len(above) > MAX_FOLDER_DEPTH:
                limits = f"{MAX_ENTRIES:,} files or {MAX_FOLDER_DEPTH} levels of folders"
                raise BadInput(f"{self.described(top)} has more than {limits}; name a folder inside it")
            yield from (joined(folder, name) for name, is_folder in entries if not is_folder)
            folders = (joined(folder, name) for name, is_folder in reversed(entries) if is_folder)
            pending += [(path, (*above, real)) for path in folders if enters(path)]

    def too_large(self, path: str) -> BadInput:
        return BadInput(f"{self.described(path)} is larger than the limit of {MAX_FILE_BYTES // 2**20} MiB")


def matching(tree: Tree, pattern: str) -> list[str]:
    """The files and folders that a glob matches. As in Go, no wildcard matches a `/`."""
    found = ["."]
    for glob in pattern.replace("[^", "[!").split("/")[:MAX_FOLDER_DEPTH]:
        names = ((folder, name) for folder in found[:MAX_ENTRIES] for name in sorted(tree.entries(folder) or ()))
        found = [joined(folder, name) for folder, name in names if name != ".git" and fnmatchcase(name, glob)]
    return found


def joined(folder: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(folder, path))


def parent(path: str) -> str:
    return posixpath.dirname(path) or "."


def is_within(path: str, folder: str) -> bool:
    return folder in (".", path) or path.startswith(folder.rstrip("/") + "/")


def nearness(first: str, second: str) -> int:
    """How many leading folders two paths share."""
    return posixpath.commonprefix([first + "/", second + "/"]).count("/")
