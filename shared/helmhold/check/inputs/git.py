"""A Git commit or working tree, as a tree."""

import contextlib
import os
import stat
import subprocess
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from helmhold.check.inputs.disk import DiskTree
from helmhold.check.model.tree import MAX_FILE_BYTES, Tree, joined, parent
from helmhold.model.errors import BadInput

_MAX_LINKS = 40


class ListedTree(Tree):
    """The files that Git lists. Links are followed within the repository only, the same on both sides."""

    def __init__(
        self, sizes: Mapping[str, int], links: Mapping[str, str], content: Callable[[str], bytes], side: str = ""
    ) -> None:
        self._sizes, self._links, self._content, self._side = sizes, links, content, side
        self._folders: dict[str, dict[str, bool]] = defaultdict(dict, {".": {}})
        for path in (*sizes, *links):
            is_folder = False
            while path != "." and (name := path.rpartition("/")[2]) not in self._folders[parent(path)]:
                self._folders[parent(path)][name] = is_folder
                path, is_folder = parent(path), True
        for path in links:
            self._folders[parent(path)][path.rpartition("/")[2]] = self.real(path) in self._folders

    def entries(self, folder: str) -> Mapping[str, bool] | None:
        return self._folders.get(self.real(folder))

    def read(self, path: str) -> bytes | None:
        real = self.real(path)
        if self._sizes.get(real, 0) > MAX_FILE_BYTES:
            raise self.too_large(path)
        return self._content(real) if real in self._sizes else None

    def real(self, path: str) -> str:
        for _ in range(_MAX_LINKS if self._links else 0):
            parts = path.split("/")
            heads = ("/".join(parts[:end]) for end in range(1, len(parts) + 1))
            if not (link := next((head for head in heads if head in self._links), None)):
                break
            path = joined(parent(link), self._links[link] + path[len(link) :])
        return path

    def described(self, path: str) -> str:
        return f"{self._side}:{path}" if self._side else path


class Repository:
    """The Git repository that a folder is in."""

    def __init__(self, folder: Path) -> None:
        self.top = folder
        self.top = Path(os.fsdecode(self._git("rev-parse", "--show-toplevel")).removesuffix("\n"))

    def commit_id(self, ref: str) -> str:
        try:
            # Only the id that comes back goes on to other commands.
            found = self._git("rev-parse", "--verify", "--quiet", "--end-of-options", f"{ref}^{{commit}}")
        except BadInput:
            found = b""
        if not found.strip().isalnum():
            raise BadInput(f"{ref!r} is not a commit here. In a shallow clone, fetch it first")
        return found.decode().strip()

    def merge_base(self, commit_id: str) -> str | None:
        """With HEAD or, during a merge, with both parents. A shallow clone may lack it."""
        for heads in (("HEAD", "MERGE_HEAD"), ("HEAD",)):
            with contextlib.suppress(BadInput):
                return self._git("merge-base", commit_id, *heads).decode().strip()
        return None

    @contextlib.contextmanager
    def commit(self, ref: str) -> Iterator[Tree]:
        commit_id = self.commit_id(ref)
        command = ("git", "cat-file", "--batch")
        with subprocess.Popen(command, cwd=self.top, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
            ids, sizes, links = {}, {}, {}
            for entry in self._git("ls-tree", "-r", "-l", "-z", commit_id).split(b"\0")[:-1]:
                facts, _, path = os.fsdecode(entry).partition("\t")
                mode, kind, ids[path], size = facts.split()
                if mode == "120000":
                    links[path] = os.fsdecode(_blob(reader, ids[path], path))
                elif kind == "blob":
                    sizes[path] = int(size) if size.isdecimal() else 0
            yield ListedTree(sizes, links, lambda path: _blob(reader, ids[path], path), ref)

    def working_tree(self, only_tracked: bool = False) -> Tree:
        """What `git add -A` would commit or, with `only_tracked`, `git add -u`."""
        sizes, links = {}, {}
        listing = self._git("ls-files", "-z", "--cached", *(() if only_tracked else ("--others", "--exclude-standard")))
        for path in map(os.fsdecode, listing.split(b"\0")[:-1]):
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                found = (self.top / path).lstat()
                if stat.S_ISLNK(found.st_mode):
                    links[path] = str((self.top / path).readlink())
                elif stat.S_ISREG(found.st_mode):
                    sizes[path] = found.st_size
        disk = DiskTree(self.top)
        return ListedTree(sizes, links, lambda path: disk.read(path) or b"")

    def _git(self, *args: str) -> bytes:
        try:
            done = subprocess.run(("git", *args), cwd=self.top, capture_output=True, check=False)
        except (OSError, ValueError) as error:
            raise BadInput(f"cannot run git: {error}") from None
        if done.returncode:
            raise BadInput("git: " + done.stderr.decode(errors="replace").strip().partition("\n")[0])
        return done.stdout


def _blob(reader: "subprocess.Popen[bytes]", blob_id: str, path: str) -> bytes:
    assert reader.stdin and reader.stdout
    reader.stdin.write(f"{blob_id}\n".encode())
    reader.stdin.flush()
    header = reader.stdout.readline().split()
    if len(header) != 3:
        raise BadInput(f"this clone does not have the content of {path}; fetch it first")
    return reader.stdout.read(int(header[2]) + 1)[:-1]
