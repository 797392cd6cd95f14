"""Reads charts from disk."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from helmhold.charts.chart import MAX_ARCHIVE_BYTES, MAX_FILE_BYTES, Budget, Chart, read_chart_archive, read_chart_files
from helmhold.model.errors import BadInput
from helmhold.model.text import file_text

_ALWAYS_IGNORED = ("templates/.?*", ".git/")


def load_chart(path: Path | str, inside: str = "") -> Chart:
    """Read a chart's folder or archive. `inside` is the chart's path in a Flux artifact. Raises BadInput."""
    path = Path(path)
    try:
        if path.is_file():
            return read_chart_archive(_head(path, MAX_ARCHIVE_BYTES + 1), inside, str(path))
        folder = path / inside
        if not (folder / "Chart.yaml").is_file():
            raise BadInput(f"{folder} is neither a chart archive nor a folder with a Chart.yaml")
        files = dict(_files(folder, _ignore_rules(folder / ".helmignore"), Budget(str(folder))))
        return read_chart_files(files, str(folder))
    except OSError as error:
        raise BadInput(f"cannot read {error.filename or path}: {error.strerror}") from None


def _head(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def _files(root: Path, rules: Sequence[str], budget: Budget) -> Iterator[tuple[str, bytes]]:
    # Helm follows links, and people use them to share a subchart.
    folders = [(root, {root.resolve()})]
    while folders:
        folder, above = folders.pop()
        for path in folder.iterdir():
            name, is_folder = path.relative_to(root).as_posix(), path.is_dir()
            if any(_ignores(rule, name, is_folder) for rule in rules):
                continue
            budget.spend(files=1)
            if is_folder and path.resolve() in above:
                raise BadInput(f"{path} links to a folder that it is in")
            if is_folder:
                folders.append((path, above | {path.resolve()}))
            elif path.is_file():
                data = _head(path, MAX_FILE_BYTES + 1)
                budget.admit(name, len(data))
                budget.spend(len(data))
                yield name, data


def _ignore_rules(path: Path) -> list[str]:
    lines = file_text(_head(path, MAX_FILE_BYTES)).splitlines() if path.is_file() else []
    return [*_ALWAYS_IGNORED, *(rule for line in lines if (rule := line.strip()) and not rule.startswith("#"))]


def _ignores(rule: str, name: str, is_folder: bool) -> bool:
    pattern = rule.removeprefix("!").removesuffix("/")
    globs = pattern.removeprefix("/").split("/")
    parts = name.split("/") if "/" in pattern else name.split("/")[-1:]
    matches = len(parts) == len(globs) and all(map(fnmatchcase, parts, globs)) and (is_folder or rule[-1] != "/")
    # Unlike Git's, Helm's `!` ignores everything that does not match.
    return matches != rule.startswith("!")
