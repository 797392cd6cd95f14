"""Picks the manifests out of a tree that also holds unrelated and templated files."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import Any

from helmhold.charts.documents import AliasBudget, Document, Malformed, PastLimit, parse_document, split_documents
from helmhold.check.changes.applying import NestedManagers
from helmhold.check.managers.kinds import APPLYING, READ_KINDS, shape_problem
from helmhold.check.manifests.ignoring import patterns
from helmhold.check.manifests.recognising import (
    FLUX_INSTANCE,
    HAS_MANAGER_GROUP,
    NAMES_DATA,
    NAMES_MANAGER,
    is_read,
    names_followed_kind,
    names_read_kind,
    without_schemas,
    wrapped_manager,
)
from helmhold.check.model.placed import Location, Origin
from helmhold.check.model.shapes import GIT_REPOSITORY, KUSTOMIZATION_FILE, misfit
from helmhold.check.model.tree import Tree, is_within, joined, parent
from helmhold.check.model.variables import plain_data
from helmhold.check.model.versions import gist_of
from helmhold.model.base import Json, dig, dig_as, digest, lazy
from helmhold.model.errors import BadInput
from helmhold.model.keys import SECRET, Kind, ObjectKey
from helmhold.model.text import file_text

KUSTOMIZATION_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
MAX_TOTAL_BYTES = 512 * 2**20

_SUBMODULE = re.compile(r"^[ \t]*path[ \t]*=[ \t]*(\S+)", re.MULTILINE)
_ANCHOR = re.compile(r"(?<![^\s\[{,:])&[^\s&]")
_SUFFIXES = (".yaml", ".yml", ".json")


# Parsed documents are cached by their text, because the two sides of a change share nearly all of them.
Parsed = dict[str, Document | Malformed]


@dataclass(frozen=True)
class Unread:
    """Something that may hold releases, and that we cannot see into."""

    path: str
    location: Location
    why: str
    # This is compared between the two sides, to tell whether the unread part has changed.
    content: str
    # False where the rest of the file was read.
    hides_all: bool
    # It is not out of our sight but missing, so the build fails.
    fails_build: bool = False
    cure: str = ""
    # While each of these is still there after a change, nothing in the change points to a loss.
    marks: frozenset[str] = frozenset()
    # The objects in it, as they are written, if its being unread is itself what makes Flux prune them.
    prunes: Collection[ObjectKey] = ()
    # This is set once the two sides have been compared.
    may_lose: bool = False


class Files:
    """`starts` are the files and folders to check. A malformed manifest is an error only `within` these paths."""

    def __init__(
        self,
        tree: Tree,
        starts: Collection[str] = (".",),
        within: Collection[str] = (),
        parsed: Parsed | None = None,
        nested: NestedManagers | None = None,
    ) -> None:
        self.nested = nested
        # The charts that were rendered to find the managers in them.
        self.rendered: set[str] = set()
        self.tree = tree
        self.starts = starts
        self.unread: dict[tuple[str, str], Unread] = {}
        # Each file that lists a local path that is not there, with that path.
        self.missing: set[tuple[str, str]] = set()
        self._within = within
        self._parsed = {} if parsed is None else parsed
        self._objects: dict[str, list[Origin]] = {}
        self._ignores: dict[str, str] = {}
        self._kustomizations: dict[str, Origin | None] = {}
        self._bytes = 0
        self._aliases = AliasBudget()

    def candidates(self) -> list[str]:
        return self._candidates

    @lazy
    def _candidates(self) -> list[str]:
        found = (
            self.manifests_under(start) if self.tree.entries(start) is not None else [start] for start in self.starts
        )
        return list(dict.fromkeys(path for paths in found for path in paths))

    def manifests_under(self, folder: str) -> list[str]:
        paths = list(self.tree.walk(folder, lambda path: not _is_hidden(path)))
        for path in (path for path in paths if path.rpartition("/")[2] == ".sourceignore"):
            self.note(path, 1, "hides other files from Flux", self.ignores(parent(path)), hides_all=False, marks=())
        return [path for path in paths if path.lower().endswith(_SUFFIXES) or is_kustomization(path)]

    def ignores(self, folder: str) -> str:
        """The patterns in a folder's `.sourceignore`."""
        if folder not in self._ignores:
            is_there = ".sourceignore" in (self.tree.entries(folder) or ())
            self._ignores[folder] = patterns(self.text(joined(folder, ".sourceignore")) or "") if is_there else ""
        return self._ignores[folder]

    def home(self, path: str) -> str:
        """The file's path in the repository."""
        return path

    def is_supplied(self, path: str) -> bool:
        """Whether a path that is not in the tree may still be there when it is built, as a submodule is."""
        return path.startswith(("..", "/")) or any(is_within(path, folder) for folder in self._supplied)

    @lazy
    def _supplied(self) -> list[str]:
        submodules = _SUBMODULE.findall(self.text(".gitmodules") or "")
        specs = (origin.document.body.get("spec") for origin in self.of_kind(GIT_REPOSITORY))
        includes = (each for spec in specs for each in dig_as(list, spec, "include") or ())
        folders = (dig(each, "toPath") or dig(each, "repository", "name") for each in includes)
        return [joined(".", str(folder)) for folder in (*submodules, *folders)]

    def text(self, path: str) -> str | None:
        content = self.content(path)
        return None if content is None else file_text(content)

    def content(self, path: str) -> bytes | None:
        if (content := self.tree.read(path)) is None:
            return None
        self._bytes += len(content)
        if self._bytes > MAX_TOTAL_BYTES:
            raise BadInput(f"the manifests come to more than {MAX_TOTAL_BYTES // 2**20} MiB; name a smaller folder")
        return content

    def objects(self, path: str) -> list[Origin]:
        """The objects of the kinds that we read."""
        if path not in self._objects:
            self._objects[path] = self._of_root_chart(parent(path)) if _is_chart(path) else self._read_objects(path)
        return self._objects[path]

    def _of_root_chart(self, folder: str) -> list[Origin]:
        """A chart that makes Applications, and that no manifest uses, is taken to be installed by hand."""
        if not self.nested or folder in self._charts_in_use:
            return []
        return self.made_by_chart(self.nested.of_folder(folder), [folder], joined(folder, "Chart.yaml"))

    def made_by_chart(self, objects: list[Json] | None, folders: list[str], path: str) -> list[Origin]:
        if objects is None:
            cure = "Install Helm or, if it is installed, run `helm template` to see why."
            self.note(path, 1, "has a chart that makes Applications and cannot be rendered", path, cure=cure, marks=())
        self.rendered.update(folders if objects else ())
        usable = (obj for obj in objects or () if not shape_problem(obj) and dig(obj, "metadata", "name"))
        return [Origin(path, self.tree.shown(path), Document(obj, None)) for obj in usable]

    @lazy
    def _charts_in_use(self) -> set[str]:
        paths = (path for path in self._candidates if self._is_manifest(path) and not _is_chart(path))
        bodies = (origin.document.body for path in paths for origin in self.objects(path))
        users = (body for body in bodies if Kind.of(body) in APPLYING)
        return {folder for body in users for folder in self.nested.folders_used_by(body)} if self.nested else set()

    def of_kind(self, kind: Kind) -> list[Origin]:
        """The objects of a kind as they are written, whether anything deploys them or not."""
        return self._by_kind.get(kind, [])

    @lazy
    def _by_kind(self) -> dict[Kind, list[Origin]]:
        found: dict[Kind, list[Origin]] = {}
        for path in self._candidates:
            for origin in self.objects(path) if self._is_manifest(path) else ():
                found.setdefault(Kind.of(origin.document.body), []).append(origin)
        return found

    def _is_manifest(self, path: str) -> bool:
        return not (is_kustomization(path) and self.kustomization(parent(path)))

    def kustomization(self, folder: str) -> Origin | None:
        if folder not in self._kustomizations:
            name = next((name for name in KUSTOMIZATION_NAMES if name in (self.tree.entries(folder) or ())), None)
            self._kustomizations[folder] = self._read_kustomization(joined(folder, name)) if name else None
        return self._kustomizations[folder]

    def documents(self, text: str) -> list[Document]:
        """Raises Malformed."""
        found = (self._parse(offset, piece) for offset, piece in split_documents(text))
        return [document for document in found if document.body is not None]

    def read_kinds_in(self, output: str) -> list[Document]:
        """The objects of the kinds that we read, from what a tool printed. Raises Malformed."""
        pieces = (piece for piece in split_documents(output) if names_followed_kind(piece[1]))
        documents = (self._parse(*piece) for piece in pieces)
        return [each for each in documents if is_read(each, named=False)]

    def note(
        self,
        path: str,
        line: int,
        why: str,
        content: str,
        hides_all: bool = True,
        cure: str = "",
        marks: Collection[str] | None = None,
        prunes: Collection[ObjectKey] = (),
    ) -> None:
        at, marks = Location(self.tree.shown(path), line), frozenset([gist_of(content)] if marks is None else marks)
        unread = Unread(path, at, why, digest(content.strip()), hides_all, False, cure, marks, prunes)
        self.unread.setdefault((path, unread.content), unread)

    def note_failure(self, path: str, line: int, why: str, content: str) -> None:
        unread = Unread(path, Location(self.tree.shown(path), line), why, digest(why, content), False, True)
        self.unread.setdefault((path, unread.content), unread)

    def reject(self, path: str, error: Malformed, text: str, matters: bool = True) -> None:
        """Raise an error for a malformed file.

        A template, or a file outside the checked paths, is only noted as unread.
        """
        is_past_limit = isinstance(error, PastLimit)
        if not is_past_limit and (error.templated or self._is_chart_template(path)):
            if matters:
                self.note(path, error.line, "is a template", text)
        elif is_past_limit or not self._within or any(is_within(path, folder) for folder in self._within):
            raise BadInput(f"{self.tree.described(path)}:{error.line}: {error.problem}")
        elif matters:
            self.note(path, error.line, "is malformed", text)

    def _read_objects(self, path: str) -> list[Origin]:
        text, named = self.text(path) or "", path in self.starts
        if "\0" in text:
            if named:
                raise BadInput(f"{self.tree.described(path)}:1: it is not text; save it as UTF-8")
            self.note(path, 1, "is encrypted or is not text", text, marks=())
            return []
        found: list[Origin] = []
        for offset, piece in split_documents(text):
            is_instance = FLUX_INSTANCE.kind in piece and FLUX_INSTANCE.group in piece
            has_manager = is_instance or bool(HAS_MANAGER_GROUP.search(piece))
            # A file that was named is read whole, so that garbage does not pass for an empty list of releases.
            is_needed = named or has_manager or ("metadata" in piece and names_read_kind(piece))
            if not (is_needed or ("metadata" in piece and names_followed_kind(piece))):
                self._count_aliases(path, offset + 1, piece)
                continue
            matters = is_instance or (has_manager and bool(NAMES_MANAGER.search(piece)))
            try:
                if self._is_chart_template(path):
                    raise Malformed(offset + 1, "", templated=True)
                items = list(self._parse(offset, piece).items()) if not _is_directive(piece) else ()
                read = [item for item in items if is_read(item, named)]
                found += [Origin(path, self.tree.shown(path), item) for item in read]
                for item in read:
                    is_secret = Kind.of(item.body) == SECRET
                    for inner in _strings_in(plain_data(item.body) if is_secret else item.body if "&" in piece else ()):
                        self._count_aliases(path, item.locate()[0], inner)
                for item in items if matters else ():
                    if wrapped := wrapped_manager(item.body):
                        why, content = wrapped[0], json.dumps(wrapped[1], sort_keys=True, default=str)
                        self.note(path, item.locate()[0], why, content, False)
            except Malformed as error:
                if is_needed:
                    has_data = NAMES_DATA.search(piece) and not self._is_chart_template(path)
                    self.reject(path, error, piece, matters or bool(has_data))
                else:
                    self._count_aliases(path, offset + 1, piece)
        return found

    def _count_aliases(self, path: str, line: int, text: str) -> None:
        """For text that may be read later as a release's values, where each text has a budget to itself."""
        for _, piece in split_documents(text) if "*" in text and _ANCHOR.search(text) else ():
            try:
                document = parse_document(piece)
            except Malformed:
                continue
            try:
                self._aliases.spend(document)
            except PastLimit as error:
                raise BadInput(f"{self.tree.described(path)}:{line}: {error.problem}") from None

    def _read_kustomization(self, path: str) -> Origin | None:
        text = self.text(path) or ""
        try:
            document = next(iter(self.documents(text)), Document({}, None))
            if Kind.of(document.body if isinstance(document.body, dict) else {}) in READ_KINDS:
                # People also give this name to a file with a Flux Kustomization.
                return None
            if problem := misfit(document.body, KUSTOMIZATION_FILE):
                raise Malformed(document.locate(problem[0])[0], problem[1])
        except Malformed as error:
            self.reject(path, error, text)
            return None
        return Origin(path, self.tree.shown(path), document)

    def _parse(self, offset: int, text: str) -> Document:
        if text not in self._parsed:
            try:
                self._parsed[text] = parse_document(without_schemas(text))
            except Malformed as error:
                self._parsed[text] = error
        found = self._parsed[text]
        if isinstance(found, Malformed):
            raise type(found)(offset + found.line, found.problem, found.templated)
        self._aliases.spend(document := replace(found, offset=offset))
        return document

    def _is_chart_template(self, path: str) -> bool:
        parts = path.split("/")
        charts = ("/".join(parts[:index]) or "." for index, part in enumerate(parts) if part == "templates")
        return any("Chart.yaml" in (self.tree.entries(chart) or ()) for chart in charts)


def is_kustomization(path: str) -> bool:
    return path.rpartition("/")[2] in KUSTOMIZATION_NAMES


def folders_above(path: str) -> list[str]:
    found = [parent(path)]
    while parent(found[-1]) != found[-1]:
        found.append(parent(found[-1]))
    return found


def _is_chart(path: str) -> bool:
    return path.rpartition("/")[2] == "Chart.yaml"


def _is_hidden(folder: str) -> bool:
    name = folder.rpartition("/")[2]
    return name.startswith(".") or name == "node_modules"


def _is_directive(text: str) -> bool:
    return text.lstrip().startswith("%YAML")


def _strings_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings_in(item)
    elif isinstance(value, str):
        yield value
