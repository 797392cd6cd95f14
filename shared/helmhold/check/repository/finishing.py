"""What happens to an object between its build and the cluster: Flux fills in its variables."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from helmhold.check.managers.kinds import CLUSTER_SCOPED, is_followed, shape_problem
from helmhold.check.manifests.files import Files
from helmhold.check.model.placed import UNSET_NAMESPACE, Edit, Placed
from helmhold.check.model.shapes import SECRET_MAKERS
from helmhold.check.model.tree import nearness
from helmhold.check.model.variables import Variables, opts_out, variable_names
from helmhold.model.base import Json, dig, dig_as, digest
from helmhold.model.keys import CONFIG_MAP, SECRET, Kind

_SUPPLIES = {CONFIG_MAP: CONFIG_MAP, **dict.fromkeys((SECRET, *SECRET_MAKERS), SECRET)}


class VariableSources:
    """The ConfigMaps and Secrets that one top folder deploys, and the variables that they give each Kustomization."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._deployed: dict[tuple[str, str], list[Placed]] = defaultdict(list)
        self._missed: set[tuple[str, str]] = set()
        self._variables: dict[Placed, Variables | None] = {}

    def add(self, objects: Iterable[Placed]) -> None:
        for placed in objects:
            if kind := _SUPPLIES.get(placed.key.group_kind):
                self._deployed[kind.kind, _name(placed)].append(placed)

    def has_found_more(self) -> bool:
        """Whether a source was added after a Kustomization had asked for it."""
        return any(wanted in self._deployed for wanted in self._missed)

    def of(self, applier: Placed | None) -> Variables | None:
        if applier and applier not in self._variables:
            post_build = applier.spec.get("postBuild")
            self._variables[applier] = self._read(applier, post_build) if isinstance(post_build, dict) else None
        return self._variables[applier] if applier else None

    def _read(self, applier: Placed, post_build: Json) -> Variables | None:
        variables = Variables(inherited=applier.hidden)
        for reference in dig_as(list, post_build, "substituteFrom") or ():
            wanted = str(dig(reference, "kind")), str(dig(reference, "name"))
            source = self._nearest(wanted, applier)
            variables.paths |= source.trail if source else set()
            if source and source.key.group_kind not in SECRET_MAKERS:
                variables.add(source.obj)
            elif source and (sealed := dig_as(dict, source.spec, "encryptedData")):
                variables.set(sealed, secret=True)
            else:
                made_from = source and [source.spec.get(part) for part in ("data", "dataFrom", "target")]
                variables.unseen.append(str((*wanted, applier.key.namespace, made_from)))
        variables.set(dig_as(dict, post_build, "substitute") or {})
        # With no variables at all Flux substitutes nothing, not even a default.
        has_any = variables.known or variables.secret or variables.unseen
        return variables if has_any or post_build.get("substituteStrategy") == "Always" else None

    def _nearest(self, wanted: tuple[str, str], applier: Placed) -> Placed | None:
        if not (found := self._deployed.get(wanted)):
            self._missed.add(wanted)
            origins = (
                each for kind, made in _SUPPLIES.items() if made.kind == wanted[0] for each in self._files.of_kind(kind)
            )
            found = [
                Placed(each.document.body, each)
                for each in origins
                if each.document.body["metadata"]["name"] == wanted[1]
            ]
        namespace = applier.key.namespace
        return max(found, key=lambda p: (p.key.namespace == namespace, nearness(p.path, applier.path)), default=None)


def _name(source: Placed) -> str:
    return dig_as(str, source.spec, "target", "name") or source.key.name


def finished(placed: Placed, variables: Variables | None, scope: str) -> Placed:
    obj, hidden, edits = placed.obj, placed.hidden, placed.edits
    if variables and not opts_out(obj) and "$" in (text := str(obj)):
        filled = variables.filled_in(obj)
        if is_followed(Kind.of(filled)) and not shape_problem(filled) and dig(filled, "metadata", "name"):
            obj = filled
        # An expression that we could not evaluate may still have a known variable in it.
        stuck = {name: digest(variables.known[name]) for name in variable_names(obj) & variables.known.keys()}
        hidden = {**hidden, **stuck, **variables.hidden(variable_names(text))}
        if applier := placed.applier:
            at = applier.at("spec", "postBuild")
            edits = (*edits, *(Edit(path, at, {}) for path in (*sorted(variables.paths), applier.path)))
    metadata = obj["metadata"]
    if Kind.of(obj) in CLUSTER_SCOPED:
        metadata = {field: value for field, value in metadata.items() if field != "namespace"}
    elif not metadata.get("namespace"):
        metadata = metadata | {"namespace": UNSET_NAMESPACE}
    # A status in a file is left over from an export. What is installed follows from the spec.
    obj = {field: value for field, value in obj.items() if field != "status"} | {"metadata": metadata}
    return replace(placed, obj=obj, hidden=hidden, edits=edits, scope=scope)
