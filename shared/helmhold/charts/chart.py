"""A Helm chart, read in memory from its files or an archive. Nothing is ever unpacked to disk."""

import gzip
import io
import posixpath
import tarfile
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from helmhold.charts.values import Table, overlaid, read_tables
from helmhold.model.errors import BadInput
from helmhold.model.text import file_text, printable

MAX_ARCHIVE_BYTES = 20 * 2**20
# These two count all nested archives together. The first is Helm's own limit.
MAX_EXPANDED_BYTES = 100 * 2**20
MAX_FILES = 20_000
# Helm's limit too.
MAX_FILE_BYTES = 5 * 2**20
MAX_NESTING = 10

_MANIFEST_SUFFIXES = (".yaml", ".yml", ".json")


@dataclass(frozen=True)
class Dependency:
    """An entry of Chart.yaml's `dependencies`."""

    name: str
    version: str = ""
    alias: str = ""
    condition: str = ""
    tags: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        """The subchart's name in the release, and the key of its values."""
        return self.alias or self.name


@dataclass(frozen=True)
class Chart:
    name: str
    version: str
    # None when Chart.yaml has no such key, which to Helm is not the same as an empty list.
    dependencies: tuple[Dependency, ...] | None = None
    # What is vendored in charts/, whether it is declared or not.
    subcharts: tuple["Chart", ...] = ()
    values: Table = field(default_factory=dict, repr=False)
    # Text by path in the chart: templates/, crds/, and the other YAML, which Flux's valuesFiles can name.
    templates: Mapping[str, str] = field(default_factory=dict, repr=False)
    crds: Mapping[str, str] = field(default_factory=dict, repr=False)
    other_files: Mapping[str, str] = field(default_factory=dict, repr=False)
    # Every file outside charts/ as it is, for Helm to render.
    files: Mapping[str, bytes] = field(default_factory=dict, repr=False, compare=False)


class Budget:
    """How much of the limits is left for one chart, including the archives that are nested in it."""

    def __init__(self, origin: str) -> None:
        self.origin = origin
        self._bytes = self._files = 0

    def spend(self, size: int = 0, files: int = 0) -> None:
        self._bytes += size
        self._files += files
        if self._bytes > MAX_EXPANDED_BYTES:
            raise BadInput(f"{self.origin} expands to more than {MAX_EXPANDED_BYTES // 2**20} MiB")
        if self._files > MAX_FILES:
            raise BadInput(f"{self.origin} has more than {MAX_FILES:,} files")

    def admit(self, name: str, size: int) -> None:
        if size > MAX_FILE_BYTES:
            raise BadInput(f"{self.origin}: {printable(name)} is larger than {MAX_FILE_BYTES // 2**20} MiB")


def read_chart_archive(data: bytes, path: str = "", origin: str = "the chart") -> Chart:
    """Read a packaged chart, or a Flux artifact that has the chart (a folder or a .tgz) at `path`.

    Without `path` the chart is the archive's root, or its one top folder. `origin` names the archive
    in errors. Raises BadInput for what Helm would not load, and as soon as a limit is passed.
    """
    if len(data) > MAX_ARCHIVE_BYTES:
        raise BadInput(f"{origin} is larger than {MAX_ARCHIVE_BYTES // 2**20} MiB")
    return _unpack(data, posixpath.normpath(f"/{path}").strip("/"), origin, Budget(origin), 0)


def read_chart_files(files: Mapping[str, bytes], origin: str = "the chart") -> Chart:
    """Read a chart from its files, by their paths from the folder of Chart.yaml. Raises BadInput."""
    budget = Budget(origin)
    for name, data in files.items():
        budget.admit(name, len(data))
        budget.spend(len(data), 1)
    return _assemble(files, origin, budget, 0)


class _Metered(gzip.GzipFile):
    """Counts every unpacked byte, because tar headers and padding can make a decompression bomb just as files can."""

    def __init__(self, data: bytes, budget: Budget) -> None:
        super().__init__(fileobj=io.BytesIO(data))
        self._budget = budget

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(size)
        self._budget.spend(len(data))
        return data


def _members(data: bytes, path: str, origin: str, budget: Budget) -> Iterator[tuple[str, bytes]]:
    try:
        with tarfile.open(fileobj=_Metered(data, budget), mode="r|") as archive:
            for member in archive:
                budget.spend(member.size if member.issparse() else 0, 1)
                name = posixpath.normpath(member.name.replace("\\", "/"))
                if name.startswith(("/", "../")):
                    raise BadInput(f"{origin}: {printable(name)} is outside the archive")
                wanted = not path or f"{name}/".startswith(f"{path}/")
                if wanted and member.isfile() and (content := archive.extractfile(member)):
                    budget.admit(name, member.size)
                    yield name, content.read()
    except (tarfile.TarError, OSError, EOFError, zlib.error, ValueError, RecursionError):
        raise BadInput(f"{origin} is not a whole gzipped tar archive") from None


def _unpack(data: bytes, path: str, origin: str, budget: Budget, depth: int) -> Chart:
    files = dict(_members(data, path, origin, budget))
    origin = f"{origin}/{path}" if path else origin
    if path in files:
        return _unpack(files[path], "", origin, budget, depth)
    if path:
        files = {name.removeprefix(f"{path}/"): content for name, content in files.items()}
    elif "Chart.yaml" not in files:
        files = {name.partition("/")[2]: content for name, content in files.items()}
    return _assemble(files, origin, budget, depth)


def _assemble(files: Mapping[str, bytes], origin: str, budget: Budget, depth: int) -> Chart:
    if depth > MAX_NESTING:
        raise BadInput(f"{budget.origin} has subcharts nested more than {MAX_NESTING} deep")
    if "Chart.yaml" not in files:
        raise BadInput(f"{origin} has no Chart.yaml")

    def text(name: str) -> str:
        return file_text(files.get(name, b""))

    def table(name: str, as_text: bool = False) -> Table:
        return reduce(overlaid, read_tables(text(name), f"{origin}/{name}", as_text=as_text), {})

    metadata = table("Chart.yaml", as_text=True) | table("requirements.yaml", as_text=True)
    if not all(metadata.get(key) and isinstance(metadata[key], str) for key in ("name", "version")):
        raise BadInput(f"{origin}/Chart.yaml needs a name and a version")
    manifests = [name for name in sorted(files) if name.lower().endswith(_MANIFEST_SUFFIXES)]
    return Chart(
        name=metadata["name"],
        version=metadata["version"],
        dependencies=_dependencies(metadata.get("dependencies"), origin),
        subcharts=tuple(_subcharts(files, origin, budget, depth + 1)),
        values=table("values.yaml"),
        templates={name: text(name) for name in sorted(files) if name.startswith("templates/")},
        crds={name: text(name) for name in manifests if name.startswith("crds/")},
        other_files={name: text(name) for name in manifests if not name.startswith(("templates/", "crds/", "charts/"))},
        files={name: data for name, data in files.items() if not name.startswith("charts/")},
    )


def _subcharts(files: Mapping[str, bytes], origin: str, budget: Budget, depth: int) -> Iterator[Chart]:
    entries: dict[str, dict[str, bytes]] = defaultdict(dict)
    for name, data in files.items():
        if name.startswith("charts/") and not name.startswith(("charts/_", "charts/.")):
            folder, _, rest = name.removeprefix("charts/").partition("/")
            entries[folder][rest] = data
    for name, inner in sorted(entries.items()):
        place = f"{origin}/charts/{printable(name)}"
        if "" not in inner:
            yield _assemble(inner, place, budget, depth)
        elif name.endswith(".tgz"):
            yield _unpack(inner[""], "", place, budget, depth)


def _dependencies(entries: Any, origin: str) -> tuple[Dependency, ...] | None:
    if entries is None:
        return None
    malformed = BadInput(f"{origin}/Chart.yaml: dependencies must be a list of charts, each with a name of its own")
    if not isinstance(entries, list) or not all(isinstance(each, dict) for each in entries):
        raise malformed
    found: dict[str, Dependency] = {}
    for each in entries:
        name, version, alias, condition = (each.get(key) or "" for key in ("name", "version", "alias", "condition"))
        tags = each.get("tags") or []
        if not isinstance(tags, list) or not all(isinstance(x, str) for x in (name, version, alias, condition, *tags)):
            raise malformed
        if not name or (alias or name) in found:
            raise malformed
        found[alias or name] = Dependency(name, version, alias, condition, tuple(tags))
    return tuple(found.values())
