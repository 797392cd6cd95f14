"""A folder on disk, as a tree."""

import os
import stat
from collections.abc import Mapping
from pathlib import Path

from helmhold.model.errors import BadInput
from helmhold.model.tree import MAX_FILE_BYTES, Tree, joined, parent


class DiskTree(Tree):
    """`streams` are files that were read already because they can be read only once, such as standard input."""

    def __init__(self, base: Path, streams: Mapping[str, bytes] | None = None) -> None:
        self._base = base
        self._streams = streams or {}
        self._entries: dict[str, Mapping[str, bool] | None] = {}

    def entries(self, folder: str) -> Mapping[str, bool] | None:
        if folder not in self._entries:
            # Most paths that are asked about are files that we have seen listed.
            if (self._entries.get(parent(folder)) or {}).get(folder.rpartition("/")[2]) is False:
                return None
            try:
                with os.scandir(self._base / folder) as found:
                    self._entries[folder] = {entry.name: os.path.isdir(entry) for entry in found}  # noqa: PTH112
            except PermissionError as error:
                raise BadInput(f"cannot read {self.shown(folder)}: {error.strerror}") from None
            except (OSError, ValueError):
                self._entries[folder] = None
        return self._entries[folder]

    def read(self, path: str) -> bytes | None:
        if path in self._streams:
            return self._streams[path]
        try:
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

    def real(self, path: str) -> str:
        return os.path.realpath(self._base / path)

    def shown(self, path: str) -> str:
        return path if path in self._streams else joined(self._base.as_posix(), path)

    def folder_named(self, path: str) -> str | None:
        # The folder that we were given may be some way down the repository.
        parts = joined(".", path.lstrip("/")).split("/")
        tails = ("/".join(parts[start:]) for start in range(len(parts)))
        found = next((folder for tail in tails if (folder := Tree.folder_named(self, tail))), None)
        return found or ("." if Path(self.real(".")).parts[-len(parts) :] == tuple(parts) else None)
