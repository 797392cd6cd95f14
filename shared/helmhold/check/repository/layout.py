"""Works out what a tree deploys.

It starts at the top folders, which nothing else includes, and follows the Flux Kustomizations from there.
"""

from collections.abc import Collection

from helmhold.check.pure.builds import Kustomize
from helmhold.check.pure.deploying import Deployer, Deployment
from helmhold.check.pure.files import Files, folders_above, is_kustomization
from helmhold.check.pure.holders import Holders
from helmhold.check.pure.kinds import APPLYING, EXPANDERS
from helmhold.check.pure.kustomize import Builder
from helmhold.model.base import dig, lazy
from helmhold.model.keys import Kind, ObjectKey
from helmhold.model.placed import Placed
from helmhold.model.shapes import FLUX_KUSTOMIZATION
from helmhold.model.tree import is_within, joined, parent
from helmhold.model.variables import unresolved


class Layout:
    def __init__(self, files: Files, kustomize: Kustomize | None = None) -> None:
        self.files = files
        # The Flux Kustomizations that `objects` found no folder for, each with its file.
        self.folderless: set[tuple[ObjectKey, str]] = set()
        self.holders: Holders = {}
        self._builder = Builder(files, kustomize is not None and kustomize.fetches)
        self._deployer = Deployer(self._builder, kustomize)
        self._links: dict[str, list[str]] = {}
        # The folders that are applied, and the files with an object that applies one.
        self._applied: set[str] = set()
        self._applying: set[str] = set()
        # This has the file and the path of each Flux Kustomization whose folder is not in the tree.
        self._lost: list[tuple[str, str]] = []
        # What turned out, in a build, to be applied from another top.
        self._inner: set[str] = set()
        self._order = self._finishing_order(list(dict.fromkeys(map(self._node_of, files.candidates()))))

    @property
    def included(self) -> set[str]:
        """The files and folders that another one brings in, or would if it were deployed itself.

        Those that only a patched or substituted path leads to are among them once `objects` has run.
        """
        return (set(self._order) - set(self._tops)) | self._inner

    @property
    def bootstrapped(self) -> set[str]:
        """The tops that a Kustomization inside them applies, once `objects` has run."""
        return self._applied.intersection(self._tops)

    def objects(self, dropped: Collection[str] = (), bootstrapped: Collection[str] = ()) -> list[Placed]:
        """The deployed objects.

        `dropped` are the paths that were included before the change: one that still exists, but that nothing includes
        any more, is no longer deployed. The same goes for a top that was `bootstrapped`, and no longer applies itself.
        """
        deployments: dict[str, Deployment] = {}
        # Only a build shows where a path with a variable or a patch leads, so the tops that have paths go first.
        leading = {top for top in self._tops if self._applying and self._reach([top]) & self._applying}
        for tops in (leading, set(self._tops) - leading):
            for top in self._active(sorted(tops), dropped):
                if top not in self._inner:
                    deployments[top] = self._follow(top)
        outer = sorted(deployments.keys() - self._inner)
        kept = [deployments[top] for top in (self._active(outer, {*dropped, *bootstrapped}) if leading else outer)]
        self._deployer.report(kept)
        self.folderless = {(applier.key, applier.path) for each in kept for applier in each.folderless}
        self.holders = {applier: held for each in kept for applier, held in each.holders.items()}
        return [placed for deployment in kept for placed in deployment.objects]

    def _active(self, tops: list[str], dropped: Collection[str]) -> list[str]:
        governed = self._reach(list(self._applied))
        return [top for top in tops if top in self.files.starts or not self._is_idle(top, dropped, governed)]

    def _follow(self, top: str) -> Deployment:
        is_folder = self.files.tree.entries(top) is not None
        deployment = self._deployer.deploy(top, top if is_folder else parent(top) if self._links[top] else "")
        if deployment.applied:
            self._finishing_order(sorted(deployment.applied - self._links.keys()))
            self._applied |= deployment.applied
            self._inner |= self._reach(list(deployment.applied)) - {top}
            self._lost = [(file, path) for file, path in self._lost if file not in deployment.followed]
        return deployment

    @lazy
    def _tops(self) -> list[str]:
        """The places to start building from.

        Of each group that nothing outside it refers to, one is chosen, because a bootstrapped cluster's folder refers
        to itself.
        """
        tops: list[str] = []
        reached: set[str] = set()
        for node in reversed(self._order):
            if node not in reached:
                below = self._reach([node])
                cycle = (each for each in sorted(below & self._applied) if node in self._reach([each]))
                tops.append(next(cycle, node))
                reached |= below
        return sorted(tops)

    def _is_idle(self, top: str, dropped: Collection[str], governed: set[str]) -> bool:
        if top in self._applied:
            return False
        overlay = self.files.kustomization(top)
        if top in dropped or (overlay and overlay.document.body.get("kind") == "Component"):
            return True
        overlays = [each for each in folders_above(top) if each != top and self._is_overlay(each)]
        if not overlay and parent(top) in overlays:
            # Kustomize ignores a file if the kustomization.yaml beside it does not list it.
            return True
        # Flux does not build this path, unless a Kustomization whose folder we could not find may point at it.
        return any(each in governed for each in overlays if each != ".") and not any(
            unresolved(path) or f"/{path}/" in f"/{top}/" or is_within(top, parent(file)) for file, path in self._lost
        )

    def _is_overlay(self, folder: str) -> bool:
        return folder in self._links and self.files.kustomization(folder) is not None

    def _node_of(self, path: str) -> str:
        return parent(path) if is_kustomization(path) and self.files.kustomization(parent(path)) else path

    def _links_of(self, node: str) -> list[str]:
        if node not in self._links:
            if self.files.tree.entries(node) is not None:
                self._links[node] = self._builder.references(node)
            else:
                self._links[node] = []
                for body in (origin.document.body for origin in self.files.objects(node)):
                    if (kind := Kind.of(body)) != FLUX_KUSTOMIZATION and kind not in (*APPLYING, *EXPANDERS):
                        continue
                    self._applying.add(node)
                    if applied := self._deployer.as_written(body):
                        self._applied.update(applied)
                        self._links[node] += applied
                    elif kind == FLUX_KUSTOMIZATION and (path := dig(body, "spec", "path") or "").strip("./"):
                        self._lost.append((node, joined(".", path.lstrip("/"))))
        return self._links[node]

    def _finishing_order(self, nodes: list[str]) -> list[str]:
        order: list[str] = []
        seen: set[str] = set()
        pending = [(node, False) for node in nodes]
        while pending:
            node, finished = pending.pop()
            if finished:
                order.append(node)
            elif node not in seen:
                seen.add(node)
                pending += [(node, True), *((link, False) for link in self._links_of(node))]
        return order

    def _reach(self, nodes: list[str]) -> set[str]:
        found = set(nodes)
        while nodes:
            new = set(self._links[nodes.pop()]) - found
            found |= new
            nodes += new
        return found
