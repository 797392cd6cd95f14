"""Follows the Flux Kustomizations and Argo CD Applications down from one top folder, and gathers what they apply."""

import re
from dataclasses import dataclass, field, replace

from helmhold.check.changes.applying import AppliedFolder
from helmhold.check.changes.rules import Expansion
from helmhold.check.kustomize.builds import Kustomize, deployed
from helmhold.check.kustomize.modelled import MAX_OVERLAYS, Builder
from helmhold.check.kustomize.patching import edited
from helmhold.check.kustomize.transformers import Layer
from helmhold.check.managers.kinds import APPLYING, EXPANDERS, may_matter, shape_problem
from helmhold.check.manifests.files import folders_above
from helmhold.check.manifests.ignoring import BUILT_IN, is_ignored
from helmhold.check.model.placed import Guess, Placed, appliers_of
from helmhold.check.model.shapes import ARTIFACT_GENERATOR, EXTERNAL_ARTIFACT, FLUX_KUSTOMIZATION, GIT_REPOSITORY
from helmhold.check.model.tree import is_within, joined, nearness, parent
from helmhold.check.model.variables import unresolved
from helmhold.check.model.versions import gist_of
from helmhold.check.repository.artifacts import Artifact, ArtifactFiles, as_chart_source, outputs
from helmhold.check.repository.finishing import VariableSources, finished
from helmhold.model.base import Json, dig, dig_as, digest
from helmhold.model.keys import Kind, ObjectKey

# The fields of a Flux Kustomization that Flux writes into the folder's kustomization.yaml.
_WRITTEN = ("namePrefix", "nameSuffix", "patches", "patchesStrategicMerge", "patchesJson6902", "components", "images")
# With these, they decide what it applies.
_APPLIES = (*_WRITTEN, "path", "targetNamespace", "postBuild", "sourceRef", "kubeConfig")
_RETARGETS = re.compile(r"\$patch\W+delete|/metadata/name|releaseName|(target|storage)Namespace|[/ ]persistence[/:]")
_APPLIERS = (FLUX_KUSTOMIZATION, *APPLYING)


@dataclass
class Deployed:
    scope: str
    objects: list[Placed] = field(default_factory=list)
    # The folders and files of the repository that are applied, and the files of the objects that apply them.
    applied: set[str] = field(default_factory=set)
    followed: set[str] = field(default_factory=set)
    # The Flux Kustomizations whose folder was not found, each with a digest of its artifact if it has one.
    folderless: dict[Placed, str] = field(default_factory=dict)
    # The sources in which some other folder was found. They are this repository.
    own_sources: set[object] = field(default_factory=set)
    # The objects from which a controller may make managers that we cannot work out, with what that depends on.
    unexpanded: dict[Placed, Expansion] = field(default_factory=dict)
    generators: list[Placed] = field(default_factory=list)


class Follower:
    def __init__(self, builder: Builder, kustomize: Kustomize | None) -> None:
        self._builder, self._files, self._kustomize = builder, builder.files, kustomize
        self._outputs: dict[str, dict[str, list[Json]]] = {}
        self._artifacts: dict[str, ArtifactFiles] = {}

    def as_written(self, obj: Json, file: str) -> list[str]:
        """The folders and files that an object would apply if nothing patched it."""
        kind = Kind.of(obj)
        if kind in EXPANDERS:
            return [path for each in self._expanded(obj).objects for path in self.as_written(each, file)]
        if kind in APPLYING:
            return [path for each in APPLYING[kind].folders(obj) for path in self._members(each)]
        return [folder] if not _artifact_name(obj) and (folder := self._folder_of(obj, file)) else []

    def deploy(self, top: str, scope: str) -> Deployed:
        sources = VariableSources(self._files)
        first = self._deploy(top, Deployed(scope), sources)
        # A Kustomization can take variables from an object that one further down applies.
        return self._deploy(top, Deployed(scope), sources) if sources.has_found_more() else first

    def report(self, deployments: list[Deployed]) -> None:
        """Note what could not be followed."""
        own = {source for each in deployments for source in each.own_sources}
        for deployment in deployments:
            for applier, artifact in deployment.folderless.items():
                path, line = applier.spec.get("path") or ".", applier.at("spec", "path").line or 1
                is_missing = not (
                    artifact or unresolved(path) or self._files.is_supplied(joined(".", path.lstrip("/")))
                )
                if is_missing and _source_of(applier) in own:
                    self._files.note_failure(applier.path, line, f"has {applier.key}, whose path leads nowhere", path)
                else:
                    settings = str([applier.key.path, artifact, *map(applier.spec.get, _APPLIES)])
                    why = f"has {applier.key}, which applies a folder that is not here"
                    self._files.note(
                        applier.path, applier.at().line or 1, why, settings, False, marks=[_reach_of(applier, artifact)]
                    )
            for placed, expansion in deployment.unexpanded.items():
                why = f"has {placed.key}, whose generators or template check cannot follow"
                cure = "Check the Applications that it generates instead."
                inputs = digest(placed.key.path, expansion.unknown_inputs)
                self._files.note(placed.path, placed.at().line or 1, why, inputs, False, cure, expansion.marks)

    def _deploy(self, top: str, into: Deployed, sources: VariableSources) -> Deployed:
        found: dict[object, Placed] = {}
        level = self._bootstrapped(top, into, sources, found)
        for _ in range(MAX_OVERLAYS):
            sources.add(level)
            new = []
            for placed in level:
                final = finished(placed, sources.of(placed.applier), into.scope)
                old = found.get(identity := _identity(final))
                # An object that is applied by hand is then taken over by the Kustomization that lists it.
                # An applier stays as it is, because what it has applied refers to it.
                if old is None or (old.applier is None and final.key.group_kind not in _APPLIERS):
                    found[identity] = final
                if old is None:
                    new.append(final)
            into.generators += [placed for placed in new if placed.key.group_kind == ARTIFACT_GENERATOR]
            if not (level := [placed for each in new for placed in self._made_by(each, into)]):
                break
        taken_over = {id(p.origin) for p in found.values() if p.applier}
        into.objects = [p for p in found.values() if p.applier or id(p.origin) not in taken_over or _is_maker(p)]
        return into

    def _bootstrapped(
        self, top: str, into: Deployed, sources: VariableSources, found: dict[object, Placed]
    ) -> list[Placed]:
        """The first objects. `flux bootstrap` makes a Kustomization that applies its own folder, and so all of them."""
        if self._files.tree.entries(top) is None:
            by_hand = self._builder.build(top)
        else:
            by_hand = deployed(self._builder, top, None, self._kustomize)
        sources.add(by_hand)
        for root in (placed for placed in by_hand if placed.key.group_kind == FLUX_KUSTOMIZATION):
            root = finished(root, sources.of(root) if unresolved(root.spec.get("path")) else None, into.scope)
            folder = None if _artifact_name(root.obj) else self._folder_of(root.obj, root.path)
            if not folder or not (folder == top or is_within(root.path, folder)):
                continue
            objects = self._made_by(root, into)
            if not (copy := next((placed for placed in objects if placed.origin is root.origin), None)):
                continue
            # From its first run on, it is what its own patches and variables make of it.
            if (settled := replace(finished(copy, sources.of(root), into.scope), applier=None)).obj != root.obj:
                root, objects = settled, self._made_by(settled, into)
            found[_identity(root)] = root
            taken = {id(placed.origin) for placed in objects}
            others = [placed for placed in by_hand if id(placed.origin) not in taken]
            return [*(placed for placed in objects if placed.origin is not root.origin), *others]
        return by_hand

    def _made_by(self, maker: Placed, into: Deployed) -> list[Placed]:
        kind = maker.key.group_kind
        if kind == ARTIFACT_GENERATOR:
            artifacts = (
                (name, self._artifact(copies).artifact) for name, copies in self._outputs_of(maker.obj).items()
            )
            return [as_chart_source(maker, name, each) for name, each in artifacts if "Chart.yaml" in each.homes]
        if kind == FLUX_KUSTOMIZATION:
            objects = self._applied_by_flux(maker, into)
        elif kind in APPLYING and kind not in EXPANDERS:
            objects = [p for each in APPLYING[kind].folders(maker.obj) for p in self._applied(maker, each, into)]
            objects += self._in_charts(maker)
        elif kind in EXPANDERS:
            expansion = self._expanded(maker.obj)
            into.unexpanded |= {} if expansion.unknown_inputs is None else {maker: expansion}
            objects = [Placed(obj, maker.origin, maker.edits, hidden=maker.hidden) for obj in expansion.objects]
        else:
            return []
        # Whatever is unknown about a Kustomization is also unknown about the objects that it applies.
        return [replace(placed, applier=maker, guess=_both(placed.guess, maker.guess)) for placed in objects]

    def _applied_by_flux(self, applier: Placed, into: Deployed) -> list[Placed]:
        assert applier.origin
        builder, spec, artifact = self._builder, applier.spec, self._artifact_for(applier, into)
        if artifact:
            builder = self._builder.within(artifact)
            folder = artifact.tree.folder_named(spec.get("path") or ".") if artifact.artifact.is_exact else None
        else:
            folder = self._folder_of(applier.obj, applier.path)
        if not folder:
            into.folderless[applier] = artifact.artifact.digest if artifact else ""
            return []
        fields = {name: spec[name] for name in _WRITTEN if spec.get(name)}
        if spec.get("ignoreMissingComponents") and "components" in fields:
            tree = builder.files.tree
            fields["components"] = [each for each in fields["components"] if tree.entries(joined(folder, each))]
        if namespace := spec.get("targetNamespace"):
            fields |= {"namespace": namespace, "targetNamespace": namespace}
        objects = deployed(builder, folder, Layer(fields, applier.origin, ("spec",)), self._kustomize)
        into.followed.add(applier.path)
        if artifact:
            into.applied |= {self._node(path) for placed in objects for path in placed.trail} - {
                self._node(applier.path)
            }
        else:
            into.applied.add(folder)
            into.own_sources.add(_source_of(applier))
            self._note_ignored(applier, folder)
        if common := {
            part: pairs for part in ("labels", "annotations") if (pairs := dig(spec, "commonMetadata", part))
        }:
            at = applier.at("spec", "commonMetadata")
            objects = [edited(placed, {"metadata": common}, applier.path, at) for placed in objects]
        return objects

    def _note_ignored(self, applier: Placed, folder: str) -> None:
        """A file that a source leaves out is pruned. If a kustomization.yaml lists it, the build fails instead."""
        if self._files.kustomization(folder):
            return
        sources = (each.document.body for each in self._files.of_kind(GIT_REPOSITORY))
        named = (each for each in sources if each["metadata"]["name"] == dig(applier.spec, "sourceRef", "name"))
        own = [(".", dig_as(str, each, "spec", "ignore") or "") for each in named]
        for member in self._builder.members(folder):
            overlay = self._files.kustomization(member)
            path = overlay.path if overlay else member
            rules = [(each, self._files.ignores(each)) for each in reversed(folders_above(path))]
            if not is_ignored(path, [(".", BUILT_IN), *rules, *own]):
                continue
            hidden = (each.origin for each in self._builder.build(member) if may_matter(each.obj))
            if keys := [ObjectKey.of(each.document.body) for each in hidden if each]:
                cure = "Flux prunes what comes under an ignore pattern. Check that this file is meant to."
                self._files.note(path, 1, "is under an ignore pattern of its source", path, False, cure, (), keys)

    def _applied(self, applier: Placed, source: AppliedFolder, into: Deployed) -> list[Placed]:
        assert applier.origin
        objects = []
        if folder := self._plain_folder(source):
            self._note_jsonnet(folder, source)
        for member in self._members(source):
            into.applied.add(member)
            if self._files.tree.entries(member) is None:
                objects += self._builder.build(member)
            else:
                over = Layer(source.fields, applier.origin, source.at)
                objects += deployed(self._builder, member, over, self._kustomize)
        default, at = {"metadata": {"namespace": source.namespace}}, applier.at("spec", "destination")
        return [p if p.key.namespace or not source.namespace else edited(p, default, applier.path, at) for p in objects]

    def _in_charts(self, app: Placed) -> list[Placed]:
        if not (nested := self._files.nested):
            return []
        folders = nested.folders_used_by(app.obj)
        named = (joined(folder, "Chart.yaml") for folder in folders if self._files.tree.folder_named(folder))
        charts = [path for path in named if self._files.tree.read(path)]
        # A chart that starts a cluster often goes on to manage itself. What it makes is known already.
        if any(map(self._files.objects, charts)) or app.key in {each.key for each in appliers_of(app)}:
            return []
        made = self._files.made_by_chart(nested.of_application(app), folders, next(iter(charts), app.path))
        return [Placed(origin.document.body, origin) for origin in made]

    def _note_jsonnet(self, folder: str, source: AppliedFolder) -> None:
        for path in () if self._files.kustomization(folder) else self._files.tree.walk(folder):
            if path.endswith(".libsonnet") or (path.endswith(".jsonnet") and source.takes(path[len(folder) + 1 :])):
                cure = "Run jsonnet on both sides, and pass the results with --before and --after."
                self._files.note(path, 1, "is Jsonnet", self._files.text(path) or "", cure=cure)

    def _plain_folder(self, source: AppliedFolder) -> str | None:
        """None if it is a chart, or is not here."""
        tree = self._files.tree
        # Every repository has a top folder, so that path does not show that ours is meant.
        folder = tree.folder_named(source.path) if source.path.strip("./") else None
        return None if not folder or "Chart.yaml" in (tree.entries(folder) or ()) else folder

    def _members(self, source: AppliedFolder) -> list[str]:
        """The folder itself if it has a kustomization.yaml, and else its manifests."""
        if not (folder := self._plain_folder(source)):
            return []
        if self._files.kustomization(folder):
            return [folder]
        paths = self._files.manifests_under(folder)
        return [path for path in paths if self._node(path) == path and source.takes(path.removeprefix(f"{folder}/"))]

    def _expanded(self, obj: Json) -> Expansion:
        expansion = EXPANDERS[Kind.of(obj)](obj, self._files.tree)
        usable = [each for each in expansion.objects if not shape_problem(each) and dig(each, "metadata", "name")]
        if len(usable) == len(expansion.objects):
            return expansion
        return Expansion(usable, expansion, [*expansion.marks, *map(gist_of, expansion.objects)])

    def _node(self, path: str) -> str:
        overlay = self._files.kustomization(parent(path))
        return parent(path) if overlay and overlay.path == path else path

    def _folder_of(self, obj: Json, file: str) -> str | None:
        if not dig(obj, "spec", "sourceRef"):
            return None
        path = dig(obj, "spec", "path") or "."
        # Every repository has a top folder, so that path alone does not show that ours is meant.
        is_foreign = not path.strip("./") and dig(obj, "spec", "sourceRef", "name") != "flux-system"
        if is_foreign or unresolved(path):
            return None
        # An image or a bucket is often filled from one folder, which then has the Kustomization's own file too.
        is_packed = dig(obj, "spec", "sourceRef", "kind") in ("OCIRepository", "Bucket")
        tops = (".", *(reversed(folders_above(file)) if is_packed else ()))
        return next(filter(None, (self._files.tree.folder_named(joined(top, path.lstrip("/"))) for top in tops)), None)

    def _artifact_for(self, applier: Placed, into: Deployed) -> ArtifactFiles | None:
        if not (name := _artifact_name(applier.obj)):
            return None
        written = [Placed(each.document.body, each) for each in self._files.of_kind(ARTIFACT_GENERATOR)]
        namespace = dig(applier.spec, "sourceRef", "namespace") or applier.key.namespace
        for generators in (into.generators, written):
            if found := [each for each in generators if name in self._outputs_of(each.obj)]:
                best = max(found, key=lambda p: (p.key.namespace == namespace, nearness(p.path, applier.path)))
                return self._artifact(self._outputs_of(best.obj)[name])
        return None

    def _outputs_of(self, generator: Json) -> dict[str, list[Json]]:
        if (spec := str(generator.get("spec"))) not in self._outputs:
            self._outputs[spec] = dict(outputs(generator, self._files.tree))
        return self._outputs[spec]

    def _artifact(self, copies: list[Json]) -> ArtifactFiles:
        if str(copies) not in self._artifacts:
            self._artifacts[str(copies)] = files = ArtifactFiles(Artifact(self._files.tree, copies), self._files)
            self._builder.spend(len(files.artifact.homes) // 10)
        return self._artifacts[str(copies)]


def _reach_of(applier: Placed, artifact: str) -> str:
    """What decides which objects a Kustomization applies. Most patches only edit them."""
    patches = (patch for name in _WRITTEN if "patches" in name for patch in applier.spec.get(name) or ())
    fields = (applier.spec.get(name) for name in _APPLIES if "patches" not in name and name != "images")
    return gist_of(applier.key.path, artifact, *fields, *(each for each in patches if _RETARGETS.search(str(each))))


def _identity(placed: Placed) -> object:
    return placed.key, placed.path, id(placed.origin)


def _is_maker(placed: Placed) -> bool:
    """What a controller makes from an object has the same origin, and has not taken the object over."""
    return placed.key.group_kind in (ARTIFACT_GENERATOR, *EXPANDERS)


def _artifact_name(applier: Json) -> str | None:
    reference = dig(applier, "spec", "sourceRef") or {}
    return reference.get("name") if reference.get("kind") == EXTERNAL_ARTIFACT.kind else None


def _source_of(applier: Placed) -> object:
    reference = applier.spec.get("sourceRef") or {}
    return reference.get("kind"), reference.get("name")


def _both(own: Guess | None, above: Guess | None) -> Guess | None:
    if not (own and above):
        return own or above
    return replace(own, inputs=digest(own.inputs, above.inputs), gist=digest(own.gist, above.gist))
