"""The artifacts that Flux's ArtifactGenerator puts together from a repository's files."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase

from helmhold.charts.documents import Document
from helmhold.check.manifests.files import Files
from helmhold.check.model.placed import Origin, Placed
from helmhold.check.model.shapes import EXTERNAL_ARTIFACT
from helmhold.check.model.tree import MAX_ENTRIES, Tree, joined, matching, parent
from helmhold.model.base import Json, digest
from helmhold.model.errors import BadInput

_CAPTURE = re.compile(r"\{(\w+)\}")
_GLOB = re.compile(r"[*?\[\]]")
_CHOICE = re.compile(r"\{([^{}]*)\}")


class Artifact(Tree):
    """Every source of the generator is taken to be this repository."""

    def __init__(self, repository: Tree, copies: list[Json]) -> None:
        self._repository = repository
        # Where each file is in the repository.
        self.homes: dict[str, str] = {}
        self._folders: dict[str, dict[str, bool]] = {".": {}}
        # Files that are merged or unpacked into it, which we do not do.
        self._blended: list[str] = []
        self._has_all = all([self._copy(each) for each in copies])  # noqa: C419 - every copy must run

    @property
    def is_exact(self) -> bool:
        return self._has_all and not self._blended

    @property
    def digest(self) -> str:
        homes = [*sorted(self.homes.items()), *(("", home) for home in self._blended)]
        return digest([(path, self._repository.read(home)) for path, home in homes])

    def entries(self, folder: str) -> Mapping[str, bool] | None:
        return self._folders.get(folder)

    def read(self, path: str) -> bytes | None:
        return self._repository.read(self.homes[path]) if path in self.homes else None

    def real(self, path: str) -> str:
        return path

    def shown(self, path: str) -> str:
        return self._repository.shown(self.homes.get(path, path))

    def _copy(self, copy: Json) -> bool:
        """False if the source has nothing of that name, which fails the generator."""
        tree, written, to = self._repository, copy.get("from") or "", copy.get("to") or ""
        pattern, target = joined(".", written.partition("/")[2]), joined(".", to.partition("/")[2])
        excludes, name = copy.get("exclude") or [], pattern.rpartition("/")[2]
        if pattern.startswith(("/", "..")) or target.startswith(("/", "..")):
            return False
        if _GLOB.search(pattern):
            base = parent(_GLOB.split(pattern)[0] + "_")
            # Only `folder/**` leaves the folder's name behind. Any other pattern copies the whole path.
            stem = pattern.removesuffix("**") if pattern.endswith("/**") else ""
            places = {match: joined(target, match.removeprefix(stem)) for match in matching(tree, pattern)}
        elif tree.entries(pattern) is not None:
            base, places = pattern, {pattern: joined(target, name)}
        elif name in (tree.entries(parent(pattern)) or ()):
            base, places = (
                ".",
                {pattern: joined(target, name) if to.endswith("/") or target in self._folders else target},
            )
        else:
            return False
        for source, place in places.items():
            if tree.entries(source) is None:
                if not _is_excluded(source, base, excludes):
                    strategy = copy.get("strategy")
                    if strategy == "Extract" or (strategy == "Merge" and place in self.homes):
                        self._blended.append(source)
                    else:
                        self._add(place, source)
            elif source == base or not _is_excluded(source, base, excludes):
                for file in tree.walk(source, lambda each: each != ".git" and not _is_excluded(each, base, excludes)):
                    if not _is_excluded(file, base, excludes):
                        self._add(joined(place, file.removeprefix(f"{source}/")), file)
        return bool(places)

    def _add(self, path: str, home: str) -> None:
        self.homes[path], is_folder = home, False
        if len(self.homes) > MAX_ENTRIES:
            raise BadInput(f"an ArtifactGenerator copies more than {MAX_ENTRIES:,} files")
        while path != ".":
            self._folders.setdefault(parent(path), {})[path.rpartition("/")[2]] = is_folder
            path, is_folder = parent(path), True


class ArtifactFiles(Files):
    """An artifact's manifests, which keep the paths and lines that they have in the repository."""

    def __init__(self, artifact: Artifact, repository: Files) -> None:
        super().__init__(artifact)
        self.artifact, self._repository = artifact, repository
        self.missing = repository.missing
        for shared in ("note", "note_failure", "reject", "documents"):
            setattr(self, shared, getattr(repository, shared))

    def home(self, path: str) -> str:
        return self.artifact.homes.get(path, path)

    def is_supplied(self, path: str) -> bool:
        return False

    def objects(self, path: str) -> list[Origin]:
        return self._repository.objects(self.home(path)) if path in self.artifact.homes else []

    def _read_kustomization(self, path: str) -> Origin | None:
        return self._repository._read_kustomization(self.home(path))


def outputs(generator: Json, tree: Tree) -> Iterator[tuple[str, list[Json]]]:
    """The name and the copy operations of each artifact. With a `pathPattern`, each matching folder has its own."""
    spec = generator.get("spec") or {}
    pattern = (spec.get("pathPattern") or "").partition("/")[2]
    for captures in _captures(pattern, tree) if pattern else [{}]:

        def filled(text: str, captures: Mapping[str, str] = captures) -> str:
            return _CAPTURE.sub(lambda match: captures.get(match[1], match[0]), text)

        for artifact in spec.get("artifacts") or ():
            copies = artifact.get("copy") or ()
            ends = [each | {end: filled(each.get(end) or "") for end in ("from", "to")} for each in copies]
            yield filled(artifact.get("name") or "").lower(), ends


def as_chart_source(generator: Placed, name: str, artifact: Artifact) -> Placed:
    """The ExternalArtifact of a chart, with the fields by which an OCIRepository would say what it holds."""
    folder = parent(artifact.homes["Chart.yaml"])
    is_copy = artifact.is_exact and all(joined(folder, path) == home for path, home in artifact.homes.items())
    named = re.search(rb"^name:\W*([\w.-]+)", artifact.read("Chart.yaml") or b"", re.MULTILINE)
    spec = {"url": f"artifact/{named[1].decode() if named else ''}", "ref": artifact.digest}
    obj = {
        "apiVersion": f"{EXTERNAL_ARTIFACT.group}/v1",
        "kind": EXTERNAL_ARTIFACT.kind,
        "metadata": {"name": name, "namespace": generator.key.namespace},
        "spec": spec | ({"path": folder} if is_copy else {}),
    }
    origin = generator.origin and replace(
        generator.origin, document=Document(obj, None, (generator.at().line or 1) - 1)
    )
    return replace(generator, obj=obj, origin=origin)


def _captures(pattern: str, tree: Tree) -> Iterator[dict[str, str]]:
    names = _CAPTURE.findall(pattern)
    # Several captures in one name would make the matcher backtrack.
    if any(len(_CAPTURE.findall(part)) > 3 for part in pattern.split("/")):
        return
    matcher = re.compile("([^/]+)".join(map(re.escape, _CAPTURE.split(pattern)[::2])))
    for folder in matching(tree, _CAPTURE.sub("*", pattern)):
        if tree.entries(folder) is not None and (match := matcher.fullmatch(folder)):
            yield dict(zip(names, match.groups(), strict=True))


def _is_excluded(path: str, base: str, patterns: list[str]) -> bool:
    """A pattern is tried from the top of the source, from the folder that is copied, and on the file's name."""
    forms = (path.split("/"), path.removeprefix(f"{base}/").split("/"))
    return any(
        any(_matches(glob.split("/"), form) for form in forms) or ("/" not in glob and fnmatchcase(forms[0][-1], glob))
        for pattern in patterns
        for glob in _alternatives(pattern)
    )


def _alternatives(pattern: str) -> list[str]:
    found = [pattern]
    for _ in range(3):
        choices = ((each, _CHOICE.search(each)) for each in found)
        found = [
            each.replace(choice[0], option, 1) if choice else each
            for each, choice in choices
            for option in (choice[1].split(",")[:20] if choice else [""])
        ]
    return found


def _matches(globs: list[str], parts: list[str]) -> bool:
    """`**` stands for any number of folders."""
    reached = {0}
    for glob in globs:
        if glob == "**":
            reached = set(range(min(reached), len(parts) + 1))
        elif not (reached := {at + 1 for at in reached if at < len(parts) and fnmatchcase(parts[at], glob)}):
            return False
    return len(parts) in reached
