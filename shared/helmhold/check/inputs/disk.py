"""A folder on disk, as a tree."""

import os
import stat
from collections.abc import Collection, Mapping
from pathlib import Path

from helmhold.check.model.tree import MAX_FILE_BYTES, Tree, is_within, joined, parent
from helmhold.model.errors import BadInput


class DiskTree(Tree):
    """`streams` are files that were read already because they can be read only once, such as standard input.

    With `roots`, which are real paths, nothing outside them or in their `.git` is there, however a path leads to it.
    """

    def __init__(self, base: Path, streams: Mapping[str, bytes] | None = None, roots: Collection[str] = ()) -> None:
        self._base = base
        self._streams = streams or {}
        self._roots = roots
        self._real_folders: dict[str, str] = {}
        self._entries: dict[str, Mapping[str, bool] | None] = {}

    def entries(self, folder: str) -> Mapping[str, bool] | None:
        if folder not in self._entries:
            # Most paths that are asked about are files that we have seen listed.
            if (self._entries.get(parent(folder)) or {}).get(folder.rpartition("/")[2]) is False:
                return None
            try:
                if not self._may_read(folder):
                    return None
                with os.scandir(self._base / folder) as found:
                    self._entries[folder] = {
                        entry.name: os.path.isdir(entry)  # noqa: PTH112
                        for entry in found
                        if not entry.is_symlink() or self._may_read(joined(folder, entry.name))
                    }
            except PermissionError as error:
                raise BadInput(f"cannot read {self.shown(folder)}: {error.strerror}") from None
            except (OSError, ValueError):
                self._entries[folder] = None
        return self._entries[folder]

    def read(self, path: str) -> bytes | None:
        if path in self._streams:
            return self._streams[path]
        try:
            if not self._may_read(path):
                return None
            found = (file := self._base / path).stat()
            # A link can lead to a pipe or a device, which would never end.
            if not stat.S_ISREG(found.st_mode):
                return None
            if found.st_size > MAX_FILE_BYTES:
                raise self.too_large(path)
            return file.read_bytes()
        except PermissionError as error:
            raise BadInput(f"cannot read {self.shown(path)}: {error.strerror}") from None
        except (OSError, ValueError):
            return None

    def _may_read(self, path: str) -> bool:
        if path.startswith("/"):
            return False
        if not self._roots:
            return True
        real = self.real(path)
        return any(is_within(real, root) and ".git" not in real[len(root) :].lower().split("/") for root in self._roots)

    def real(self, path: str) -> str:
        folder, _, name = path.rpartition("/")
        if name in ("", ".", "..") or os.path.islink(os.path.join(self._base, path)):  # noqa: PTH114, PTH118
            return os.path.realpath(self._base / path)
        # Resolving a whole path costs a system call for each of its parts.
        if folder not in self._real_folders:
            self._real_folders[folder] = os.path.realpath(self._base / folder)
        return joined(self._real_folders[folder], name)

    def shown(self, path: str) -> str:
        return path if path in self._streams else joined(self._base.as_posix(), path)

    def folder_named(self, path: str) -> str | None:
        # The folder that we were given may be some way down the repository.
        parts = joined(".", path.lstrip("/")).split("/")
        tails = ("/".join(parts[start:]) for start in range(len(parts)))
        found = next((folder for tail in tails if (folder := Tree.folder_named(self, tail))), None)
        return found or ("." if Path(self.real(".")).parts[-len(parts) :] == tuple(parts) else None)
