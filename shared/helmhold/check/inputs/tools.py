"""The real kustomize and Helm, where they are installed."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from helmhold.charts.chart import Chart
from helmhold.check.inputs.programs import ProgramFailed, TooSlow, run_on_copy
from helmhold.check.judging.rendered import Renderer
from helmhold.check.kustomize.builds import ToolFailed
from helmhold.check.kustomize.staging import StagedBuild
from helmhold.model.base import Json, digest
from helmhold.model.errors import BadInput

# Without a cluster Helm assumes the version that it was built with, which some builds leave at 1.20.
_KUBE_VERSION = "1.34.0"
# Otherwise a repository of many slow builds would cost a timeout for each.
_MAX_TIMEOUTS = 2


class _Program:
    """Runs each distinct input once, because the two sides of a change share most of theirs."""

    def __init__(self, name: str, command: Sequence[str], online: bool = False) -> None:
        self._name, self._command, self._online = name, command, online
        self._results: dict[str, str | ToolFailed] = {}
        self._timeouts = 0

    def _run(self, arguments: Sequence[str], files: Mapping[str, bytes], folder: str = ".") -> str:
        if (key := digest(arguments, folder, sorted(files.items()))) not in self._results:
            if self._timeouts >= _MAX_TIMEOUTS:
                raise ToolFailed(f"{self._name} has already taken too long {_MAX_TIMEOUTS} times")
            try:
                self._results[key] = run_on_copy([*self._command, *arguments], files, folder, self._online)
            except ProgramFailed as error:
                self._timeouts += isinstance(error, TooSlow)
                self._results[key] = ToolFailed(f"{self._name} {error}")
        if isinstance(result := self._results[key], ToolFailed):
            raise result
        return result


class RealKustomize(_Program):
    def __init__(self, command: Sequence[str], fetches: bool) -> None:
        super().__init__("kustomize", command, fetches)
        self.fetches = fetches

    def build(self, stage: StagedBuild) -> str:
        # Flux lifts the restriction too. Plugins, functions and Helm stay off, as they are by default.
        return self._run(("--load-restrictor=LoadRestrictionsNone", "."), stage.contents, stage.folder)

    def patch(self, manifest: str, kustomization: Json) -> str:
        listing = json.dumps(kustomization | {"resources": ["./all.yaml"]}, ensure_ascii=False, default=str)
        return self._run((".",), {"all.yaml": manifest.encode(), "kustomization.yaml": listing.encode()})


class RealHelm(_Program):
    def __init__(self, program: str) -> None:
        super().__init__("Helm", (program, "template", f"--kube-version={_KUBE_VERSION}", "--values=values.json"))

    def template(self, chart: Chart, name: str, namespace: str, values: Json) -> str:
        files = {"values.json": json.dumps(values, ensure_ascii=False, default=str).encode(errors="replace")}
        return self._run((f"--namespace={namespace}", "--", name, "./chart"), files | dict(_unpacked(chart, "chart")))


def _unpacked(chart: Chart, folder: str) -> Iterator[tuple[str, bytes]]:
    # Helm would download whatever a schema refers to.
    yield from (
        (f"{folder}/{name}", data) for name, data in chart.files.items() if name.casefold() != "values.schema.json"
    )
    for index, subchart in enumerate(chart.subcharts):
        yield from _unpacked(subchart, f"{folder}/charts/{index}")


@dataclass(frozen=True)
class Tools:
    kustomize: RealKustomize | None = None
    helm: RealHelm | None = None

    @property
    def renderer(self) -> Renderer:
        return Renderer(self.helm, self.kustomize)

    @classmethod
    def installed(cls, fetch_remote: bool = False) -> "Tools":
        choices = ((_find("kustomize"), "build"), (_find("kubectl"), "kustomize"))
        kustomize = next((RealKustomize((path, verb), fetch_remote) for path, verb in choices if path), None)
        if fetch_remote and not kustomize:
            raise BadInput("--fetch-remote needs kustomize or kubectl on the PATH")
        return cls(kustomize, RealHelm(helm) if (helm := _find("helm")) else None)


def _find(name: str) -> str | None:
    """A relative entry of the PATH is passed over, because it leads into the repository that is being checked."""
    folders = [folder for folder in os.get_exec_path() if folder.startswith("/")]
    return shutil.which(name, path=os.pathsep.join(folders)) if folders else None
