"""Works out what a tree deploys.

It starts at the top folders, which nothing else includes, and follows the Flux Kustomizations from there.
"""

from collections.abc import Collection

from helmhold.check.kustomize.builds import Kustomize
from helmhold.check.kustomize.modelled import Builder
from helmhold.check.managers.kinds import APPLYING, EXPANDERS
from helmhold.check.manifests.files import Files, folders_above, is_kustomization
from helmhold.check.model.placed import Placed
from helmhold.check.model.shapes import FLUX_KUSTOMIZATION
from helmhold.check.model.tree import is_within, joined, parent
from helmhold.check.model.variables import unresolved
from helmhold.check.repository.deploying import Deployed, Follower
from helmhold.model.base import dig
from helmhold.model.keys import Kind, ObjectKey


class Layout:
    def __init__(self, files: Files, kustomize: Kustomize | None) -> None:
        self.files = files
        # The Flux Kustomizations that `objects` found no folder for, each with its file.
        self.folderless: set[tuple[ObjectKey, str]] = set()
        self._builder = Builder(files, kustomize is not None and kustomize.fetches)
        self._deployer = Follower(self._builder, kustomize)
        self._links: dict[str, list[str]] = {}
        # The folders that are applied, and the files with an object that applies one.
        self._applied: set[str] = set()
        self._applying: set[str] = set()
        # This has the file and the path of each Flux Kustomization whose folder is not in the tree.
        self._lost: list[tuple[str, str]] = []
        # What turned out, in a build, to be applied from another top.
        self._inner: set[str] = set()
        self._order = self._finishing_order(list(dict.fromkeys(map(self._node_of, files.candidates()))))
        self._tops = self._find_tops()
        self._by_hand = self._sort_out_unlisted()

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
        deployments: dict[str, Deployed] = {}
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
        return [placed for deployment in kept for placed in deployment.objects]

    def folders_of(self, applier: Placed) -> list[str]:
        """The folders and files that a Kustomization or an Application applies, as far as they are here."""
        is_applier = applier.key.group_kind in (FLUX_KUSTOMIZATION, *APPLYING)
        return self._deployer.as_written(applier.obj, applier.path) if is_applier else []

    def _active(self, tops: list[str], dropped: Collection[str]) -> list[str]:
        governed = self._reach(list(self._applied))
        given = {*self.files.starts, *self._by_hand.difference(dropped)}
        return [top for top in tops if top in given or not self._is_idle(top, dropped, governed)]

    def _follow(self, top: str) -> Deployed:
        is_folder = self.files.tree.entries(top) is not None
        deployment = self._deployer.deploy(top, top if is_folder else parent(top) if self._links[top] else "")
        if deployment.applied:
            self._finishing_order(sorted(deployment.applied - self._links.keys()))
            self._applied |= deployment.applied
            self._inner |= self._reach(list(deployment.applied)) - {top}
            self._lost = [(file, path) for file, path in self._lost if file not in deployment.followed]
        return deployment

    def _sort_out_unlisted(self) -> set[str]:
        """The files with an applier that no kustomization.yaml above them lists, and that a person must have applied.

        In a folder that is applied from Git, such a file is switched off instead. What it points at is then looked at
        as if the file were not there, so that it hides nothing.
        """
        while True:
            tops = self._applying.intersection(self._tops).difference(self.files.starts)
            unlisted = {top for top in tops if any(map(self._is_overlay, folders_above(top)))}
            governed = self._reach([path for node in self._applying - unlisted for path in self._links[node]])
            dormant = {top for top in unlisted if parent(top) in governed or self._is_passed_over(top, governed)}
            dormant = {top for top in dormant if self._is_idle(top, (), governed)}
            if not dormant:
                return unlisted
            self._links |= {top: [] for top in dormant}
            self._applying -= dormant
            self._applied = {path for node in self._applying for path in self._links[node]}
            self._lost = [(file, path) for file, path in self._lost if file not in dormant]
            self._order = self._finishing_order(self._order)
            self._tops = self._find_tops()

    def _find_tops(self) -> list[str]:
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
        # Kustomize ignores a file if the kustomization.yaml beside it does not list it.
        is_beside = not overlay and parent(top) != top and self._is_overlay(parent(top))
        return is_beside or self._is_passed_over(top, governed)

    def _is_passed_over(self, top: str, governed: set[str]) -> bool:
        """Flux does not build this path, unless a Kustomization whose folder we could not find may point at it."""
        overlays = [each for each in folders_above(top) if each != top and self._is_overlay(each)]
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
                    if applied := self._deployer.as_written(body, node):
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
