"""Renders a release's chart, and asks the gate's own rules what an upgrade does to its data."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol

from helmhold.charts.chart import Chart
from helmhold.charts.values import resolved
from helmhold.check.pure.builds import ToolFailed
from helmhold.check.pure.kinds import APPLYING, CARRIERS, CHART_USES
from helmhold.managers.changes.outcomes import Concern, Outcome, gravest, unknown
from helmhold.managers.changes.rendering import Rendering
from helmhold.managers.changes.sides import Comparison
from helmhold.model.base import Json, annotations_of
from helmhold.model.case import Rule
from helmhold.model.contents import ObjectList
from helmhold.model.documents import AliasBudget, Malformed, PastLimit, parse_document, split_documents
from helmhold.model.keys import CLAIM, Kind, ObjectKey
from helmhold.model.manifest import BrokenManifest, Manifest, ManifestObject
from helmhold.model.names import HELM_HOOK
from helmhold.model.placed import Placed
from helmhold.model.policy import Policy
from helmhold.model.report import Severity
from helmhold.model.stakes import DataObject, Fate, worst_first
from helmhold.model.text import listed
from helmhold.model.variables import unresolved
from helmhold.releases.pure.fates import Removal
from helmhold.releases.pure.losses import survives_upgrade, wanted_replicas
from helmhold.releases.pure.ties import ClaimTies, Owners, Piece

_DATA_KINDS = Policy().all_data_kinds
_HOOK_POLICY = "helm.sh/hook-delete-policy"
# A chart that has none of these words makes nothing that could hold data. `tpl` can render objects from the values.
_DATA_WORDS = (*(kind.group if kind.is_custom else f"kind: {kind.kind}" for kind in _DATA_KINDS), "Claim", "claimName")
_CARRIER_WORDS = tuple(f"kind: {kind.kind}" for kind in CARRIERS)
_OPEN_ENDED = ("tpl ", "toYaml .", "kind: {{", 'kind: "')
# `helm template` gives these other answers than an upgrade in a cluster gets.
_ASKS_THE_CLUSTER = re.compile(r"\blookup\s+[\"$.(]|\.APIVersions\b|Release\.(?:IsInstall|IsUpgrade|Revision)")
_MAX_REPLICAS = 1000


class Helm(Protocol):
    def template(self, chart: Chart, name: str, namespace: str, values: Json) -> str:
        """Raises ToolFailed."""


class Patcher(Protocol):
    def patch(self, manifest: str, kustomization: Json) -> str:
        """Raises ToolFailed."""


class NotInstalled(ToolFailed):
    pass


@dataclass(frozen=True)
class Rendered:
    manifest: ObjectList
    bodies: dict[ObjectKey, Json]
    # The claims that hooks delete and make again at each upgrade.
    replaced: tuple[ObjectKey, ...]


@dataclass(frozen=True)
class Renderer:
    helm: Helm | None = None
    kustomize: Patcher | None = None

    def render(self, release: Rendering) -> Rendered:
        """Raises ToolFailed."""
        assert release.chart
        if missing := _unvendored(release.chart):
            raise ToolFailed(f"its chart depends on {listed(missing)}, which `helm dependency build` has to fetch")
        if not self.helm:
            raise NotInstalled("Helm is not installed")
        values = release.values.table if release.values.readable is None else release.values.readable
        namespace = _as_word(release.namespace)
        text = self.helm.template(release.chart, _as_word(release.name), namespace, resolved(values))
        hooks = [body for body in _bodies(text) if HELM_HOOK in annotations_of(body)]
        for step in release.post_renderers:
            if not self.kustomize:
                raise NotInstalled("its post-renderers need kustomize or kubectl, which are not installed")
            text = self.kustomize.patch(text, step)
        found = [
            (ManifestObject.of(body, namespace), body)
            for body in _bodies(text)
            if HELM_HOOK not in annotations_of(body)
        ]
        replaced = (ManifestObject.of(body, namespace).key for body in hooks if _is_replaced_claim(body))
        return Rendered(ObjectList(obj for obj, _ in found), {obj.key: body for obj, body in found}, tuple(replaced))


def with_data(outcome: Outcome, old: Placed, new: Placed, change: Comparison, renderer: Renderer) -> Outcome:
    """Add what an upgrade does to the release's data. `is_rendered` says that this was seen on both sides."""
    use = CHART_USES[new.key.group_kind]
    was, now = use.rendering(old, change.before, change), use.rendering(new, change.after, change)
    if not (was and now and now.chart):
        return outcome
    # Without the earlier chart the new one stands in, which shows what the values do and no more.
    is_whole = bool(was.chart) or (was.version == now.version and not change.cluster)
    was = replace(was, chart=was.chart or now.chart)
    try:
        before, after = renderer.render(was), renderer.render(now)
    except ToolFailed as error:
        if not any(map(_may_have_data, (was, now))) or (is_whole and replace(was, version=now.version) == now):
            return replace(outcome, is_rendered=is_whole)
        if isinstance(error, NotInstalled) and any(map(_is_about_subchart, outcome.concerns)):
            return outcome
        cure = "Install it, and check again." if isinstance(error, NotInstalled) else "Run `helm template` to see why."
        return gravest(
            (outcome, unknown(f"Cannot tell whether the upgrade of {new.key} drops data: {error}.", cure, outcome.at))
        )
    is_exact = now.values.readable is None and not any(_asks_the_cluster(each.chart) for each in (was, now))
    outcome = replace(outcome, is_rendered=is_whole and is_exact)
    if data := _harmed(before, after, old, new):
        return _dropping(outcome, data, new)
    managers = (key for key in before.bodies if key.group_kind in CARRIERS)
    if changed := [str(key) for key in managers if before.bodies[key] != after.bodies.get(key)]:
        message = f"The chart of {new.key} renders {listed(changed)}, which it now changes or leaves out."
        return gravest((outcome, unknown(message, "Check the output of `helm template` for both sides.", outcome.at)))
    return outcome


def _is_about_subchart(concern: Concern) -> bool:
    """Such a finding already says, from the templates' text, what the change does."""
    return concern.rule == Rule.SUBCHART_TOGGLED and concern.severity != Severity.INFO


def _harmed(before: Rendered, after: Rendered, old: Placed, new: Placed) -> tuple[DataObject, ...]:
    applying, scaled = APPLYING.get(new.key.group_kind), set(_scaled_away(before, after))

    def deletes(key: ObjectKey) -> bool:
        if key in scaled or key in after.replaced:
            return True
        if (body := before.bodies.get(key)) is None or key in after.bodies:
            return False
        return not (applying.why_kept(body, old.obj, new.obj) if applying else survives_upgrade(body))

    removal, ties = Removal(deletes, successor=after.manifest), ClaimTies(before.manifest)
    pieces = (Piece(_as_live(key), tuple(ties.links(key, Owners()))) for key in {*_data_of(before), *scaled})
    fates = ((piece, removal.fate(piece)) for piece in sorted(pieces, key=lambda piece: str(piece.key)))
    data = (DataObject(key=piece.key, tie=piece.tie, fate=fate) for piece, fate in fates if fate)
    return worst_first(item for item in data if item.harm)


def _data_of(rendered: Rendered) -> Iterator[ObjectKey]:
    """What the release has once it runs. One claim of each of a StatefulSet's templates stands for all replicas."""
    for obj in rendered.manifest.objects():
        if obj.key.group_kind in _DATA_KINDS:
            yield obj.key
        yield from (ObjectKey.at(CLAIM, name, obj.key.namespace) for name in obj.mounts)
        yield from _claims_of(obj, 0)


def _claims_of(obj: ManifestObject, replica: int) -> Iterator[ObjectKey]:
    for template in obj.claims.templates if obj.claims else ():
        ordinal = replica + (obj.claims.first_ordinal if obj.claims else 0)
        yield ObjectKey.at(CLAIM, f"{template}-{obj.key.name}-{ordinal}", obj.key.namespace)


def _scaled_away(before: Rendered, after: Rendered) -> Iterator[ObjectKey]:
    for key, replicas in wanted_replicas(before.manifest, after.manifest).items():
        if (obj := before.manifest.find(key)) and obj.claims:
            had = 1 if obj.claims.replicas is None else obj.claims.replicas
            for replica in range(max(replicas, 0), had)[:_MAX_REPLICAS]:
                yield from _claims_of(obj, replica)


def _as_live(key: ObjectKey) -> Json:
    """Every claim is taken to be bound, because only the cluster knows of one that never was."""
    metadata = {"name": key.name, "namespace": key.namespace}
    return {"apiVersion": f"{key.group}/v1", "kind": key.kind, "metadata": metadata, "spec": {"volumeName": "unknown"}}


def _dropping(outcome: Outcome, data: tuple[DataObject, ...], new: Placed) -> Outcome:
    def names(fate: Fate) -> str:
        return listed([f"{item.key.kind} {item.key.name}" for item in data if item.fate == fate])

    effects, fixes, applying = [], [], APPLYING.get(new.key.group_kind)
    if destroyed := names(Fate.DESTROYED):
        keep = "argocd.argoproj.io/sync-options: Prune=false" if applying else "helm.sh/resource-policy: keep"
        effects.append(f"deletes {destroyed}")
        fixes.append(f"Put back the value or template that rendered it, or first give it the annotation {keep}.")
    if cut_off := names(Fate.CUT_OFF):
        effects.append(f"leaves {cut_off} behind, with no workload that can use it")
        fixes.append("Keep the names of the StatefulSet and its claim templates, and the Secrets that it uses.")
    message = f"The upgrade of {new.key} {', and '.join(effects)}."
    rule, severity = Rule.SYNC_DROPS_DATA if applying else Rule.UPGRADE_DROPS_DATA, Severity.CRITICAL
    if applying and (later := applying.why_later(new.obj)):
        message, severity = f"{message} That waits for a sync that prunes, because {later}.", Severity.WARNING
    return outcome.also(Concern(rule, severity, message, " ".join(fixes), outcome.at))


def _bodies(text: str) -> list[Json]:
    """A chart's templates are as untrusted as the manifests, so what they print is held to the same limits."""
    aliases = AliasBudget()
    try:
        for _, piece in split_documents(text):
            if "*" in piece or sum(map(piece.count, "[{")) > 100:
                _within_limits(piece, aliases)
        return Manifest(text, "").bodies()
    except (PastLimit, BrokenManifest, ValueError, RecursionError):
        raise ToolFailed("what Helm renders cannot be read") from None


def _within_limits(text: str, aliases: AliasBudget) -> None:
    try:
        aliases.spend(parse_document(text))
    except PastLimit:
        raise
    except Malformed:
        # Helm accepts a repeated key, which a manifest in the repository may not have.
        return


def _is_replaced_claim(hook: Json) -> bool:
    annotations = annotations_of(hook)
    is_deleted = "before-hook-creation" in str(annotations.get(_HOOK_POLICY, "before-hook-creation"))
    return Kind.of(hook) == CLAIM and "-upgrade" in str(annotations[HELM_HOOK]) and is_deleted


def _may_have_data(release: Rendering) -> bool:
    def has_words(chart: Chart) -> bool:
        texts = chart.templates.values()
        found = any(word in text for text in texts for word in (*_DATA_WORDS, *_CARRIER_WORDS, *_OPEN_ENDED))
        return bool(found or _unvendored(chart)) or any(map(has_words, chart.subcharts))

    return bool(release.chart and has_words(release.chart))


def _asks_the_cluster(chart: Chart | None) -> bool:
    """Whether a template that may make data can render otherwise in the cluster."""
    if not chart:
        return False
    texts = (text for text in chart.templates.values() if any(word in text for word in _DATA_WORDS))
    return any(map(_ASKS_THE_CLUSTER.search, texts)) or any(map(_asks_the_cluster, chart.subcharts))


def _unvendored(chart: Chart) -> list[str]:
    vendored = {each.name for each in chart.subcharts}
    return [each.name for each in chart.dependencies or () if each.name not in vendored]


def _as_word(name: str) -> str:
    """Helm accepts no `${variable}` in a name."""
    for expression in unresolved(name):
        name = name.replace(expression, "unknown")
    return name
