"""Works out what a tree deploys.

It starts at the top folders, which nothing else includes, and follows the Flux Kustomizations from there.
"""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property

from helmhold.check.pure.files import Files, folders_above, is_kustomization
from helmhold.check.pure.kinds import CLUSTER_SCOPED, shape_problem
from helmhold.check.pure.kustomize import MAX_OVERLAYS, Builder
from helmhold.model.base import Json, dig
from helmhold.model.keys import Kind, ObjectKey
from helmhold.model.placed import UNSET_NAMESPACE, Edit, Placed
from helmhold.model.shapes import FLUX_KUSTOMIZATION
from helmhold.model.tree import is_within, joined, nearness, parent
from helmhold.model.variables import Variables, opts_out, unresolved, variable_names

# The fields of a Flux Kustomization that decide what it applies.
_APPLIES = (
    "path",
    "targetNamespace",
    "namePrefix",
    "nameSuffix",
    "patches",
    "components",
    "postBuild",
    "sourceRef",
    "kubeConfig",
)


class Layout:
    def __init__(self, files: Files) -> None:
        self.files = files
        # The Flux Kustomizations that `objects` found no folder for, each with its file.
        self.folderless: set[tuple[ObjectKey, str]] = set()
        self._builder = Builder(files)
        self._links: dict[str, list[str]] = {}
        # The folders that Flux Kustomizations apply.
        self._applied: set[str] = set()
        # This has the file and the path of each Flux Kustomization whose folder is not in the tree.
        self._lost: list[tuple[str, str]] = []
        self._nodes = list(dict.fromkeys(self._node_of(path) for path in files.candidates()))
        self._order = self._finishing_order()

    @cached_property
    def included(self) -> set[str]:
        """The files and folders that another one brings in, or would if it were deployed itself."""
        return set(self._order) - set(self._tops)

    def objects(self, dropped: Collection[str] = ()) -> list[Placed]:
        """The deployed objects.

        `dropped` are the paths that were included before the change: one that still exists, but that nothing includes
        any more, is no longer deployed.
        """
        governed = self._reach(list(self._applied))
        tops = (top for top in self._tops if top in self.files.starts or not self._is_idle(top, dropped, governed))
        return [placed for top in tops for placed in self._deployed_from(top)]

    @cached_property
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
                    if folder := self._folder_of(body):
                        self._applied.add(folder)
                        self._links[node].append(folder)
                    elif Kind.of(body) == FLUX_KUSTOMIZATION and (path := dig(body, "spec", "path") or "").strip("./"):
                        self._lost.append((node, joined(".", path.lstrip("/"))))
        return self._links[node]

    def _folder_of(self, obj: Json) -> str | None:
        if Kind.of(obj) != FLUX_KUSTOMIZATION or not dig(obj, "spec", "sourceRef"):
            return None
        folder = self.files.tree.folder_named(dig(obj, "spec", "path") or ".")
        # Every repository has a top folder, so that path alone does not show that ours is meant.
        is_top = not (dig(obj, "spec", "path") or "").strip("./")
        return None if is_top and dig(obj, "spec", "sourceRef", "name") != "flux-system" else folder

    def _finishing_order(self) -> list[str]:
        order: list[str] = []
        seen: set[str] = set()
        pending = [(node, False) for node in self._nodes]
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

    def _deployed_from(self, top: str) -> list[Placed]:
        level = self._builder.build(top)
        is_folder = self.files.tree.entries(top) is not None
        scope = top if is_folder else parent(top) if self._links[top] else ""
        found: dict[object, Placed] = {}
        for _ in range(MAX_OVERLAYS):
            appliers = []
            sources = [placed for placed in (*found.values(), *level) if placed.key.kind in ("ConfigMap", "Secret")]
            variables = {a: self._variables(a, sources) for a in {placed.applier for placed in level} if a}
            for placed in level:
                final = _finished(placed, variables.get(placed.applier) if placed.applier else None, scope)
                identity = (final.key, final.path, id(final.origin))
                old = found.get(identity)
                # An object that is applied by hand at bootstrap is then taken over by the Kustomization that lists it.
                if old is None or old.applier is None:
                    found[identity] = final
                if old is None and final.key.group_kind == FLUX_KUSTOMIZATION:
                    appliers.append(final)
            if not (level := [placed for applier in appliers for placed in self._applied_by(applier)]):
                break
        taken_over = {id(p.origin) for p in found.values() if p.applier}
        return [p for p in found.values() if p.applier or id(p.origin) not in taken_over]

    def _applied_by(self, applier: Placed) -> list[Placed]:
        if not applier.origin:
            return []
        if not (folder := self._folder_of(applier.obj)):
            self.folderless.add((applier.key, applier.path))
            settings = str([applier.key.path, *(applier.spec.get(field) for field in _APPLIES)])
            why = f"has {applier.key}, which applies a folder that is not here"
            self.files.note(applier.path, applier.at().line or 1, why, settings, hides_all=False)
            return []
        objects = self._builder.customised(self._builder.build(folder), applier.spec, folder, applier.origin, "spec")
        # Whatever is unknown about a Kustomization is also unknown about the objects that it applies.
        steps = {step: content for step, content in applier.hidden.items() if " " in step}
        return [replace(placed, applier=applier, hidden={**steps, **placed.hidden}) for placed in objects]

    def _variables(self, applier: Placed, nearby: list[Placed]) -> Variables | None:
        if not (post_build := applier.spec.get("postBuild")):
            return None
        variables = Variables()
        for reference in post_build.get("substituteFrom") or ():
            wanted = (reference.get("kind"), reference.get("name"))
            found = [p for p in nearby if (p.key.kind, p.key.name) == wanted] or self._by_name.get(wanted, [])
            if found:
                best = max(
                    found, key=lambda p: (p.key.namespace == applier.key.namespace, nearness(p.path, applier.path))
                )
                variables.add(best.obj)
            else:
                variables.unseen.append(str((*wanted, applier.key.namespace)))
        variables.set(post_build.get("substitute") or {})
        return variables

    @cached_property
    def _by_name(self) -> dict[tuple[str, str], list[Placed]]:
        found: dict[tuple[str, str], list[Placed]] = {}
        for path in (node for node in self._order if self.files.tree.entries(node) is None):
            for placed in self._builder.build(path):
                found.setdefault((placed.key.kind, placed.key.name), []).append(placed)
        return found


def _finished(placed: Placed, variables: Variables | None, scope: str) -> Placed:
    obj, hidden, edits = placed.obj, placed.hidden, placed.edits
    if variables and placed.applier and not opts_out(obj) and (names := variable_names(obj)):
        filled = variables.filled_in(obj)
        obj = obj if shape_problem(filled) else filled
        hidden = {**hidden, **variables.hidden(names)}
        edits = (*edits, Edit(placed.applier.path, placed.applier.at("spec", "postBuild"), {}))
    metadata = obj["metadata"]
    if Kind.of(obj) in CLUSTER_SCOPED:
        metadata = {field: value for field, value in metadata.items() if field != "namespace"}
    elif not metadata.get("namespace"):
        metadata = metadata | {"namespace": UNSET_NAMESPACE}
    # A status in a file is left over from an export. What is installed follows from the spec.
    obj = {field: value for field, value in obj.items() if field != "status"} | {"metadata": metadata}
    return replace(placed, obj=obj, hidden=hidden, edits=edits, scope=scope)
