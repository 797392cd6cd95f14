"""Argo CD's Application. Argo CD only renders a chart, and applies and prunes the objects itself."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from helmhold.managers.applier import Applier, Listing, Sync
from helmhold.managers.argocd import comparisons, resources, syncs
from helmhold.managers.argocd.resources import APPLICATION, option
from helmhold.managers.base import Installed, Risk, Weakness
from helmhold.managers.hand_over import Delete, HandOver, HandOverStep, drop_finalizers
from helmhold.managers.pausing import PauseSwitch
from helmhold.managers.roles import Pruning
from helmhold.model.base import Json, annotations_of, dig, digest, is_terminating, labels_of
from helmhold.model.case import Rule
from helmhold.model.databases import DATABASE_KINDS
from helmhold.model.keys import CLAIM, NAMESPACE, STATEFUL_SET, VOLUME, ObjectKey, Related, ReleaseRef
from helmhold.model.names import HELM_RESOURCE_POLICY
from helmhold.model.outside import family_of
from helmhold.model.patches import merged
from helmhold.model.text import listed

_SKIP_RECONCILE = "argocd.argoproj.io/skip-reconcile"
# What Go's ParseBool takes for true.
_TRUE = ("1", "t", "T", "true", "True", "TRUE")
# Of the objects in another cluster, only the names and kinds are known.
_MAY_HOLD_DATA = frozenset({CLAIM, VOLUME, NAMESPACE, STATEFUL_SET, *DATABASE_KINDS})
_NEVER_PRUNE = f"{resources.SYNC_OPTIONS}=Prune=false"
_REVERT = f"Revert the change, which ends the sync. To keep an object that leaves Git, annotate it {_NEVER_PRUNE}."


def _may_hold_data(key: ObjectKey) -> bool:
    return key.group_kind in _MAY_HOLD_DATA or family_of(key.group_kind) is not None


class _SkipReconcile(PauseSwitch):
    is_for_holds = False

    def is_set(self, obj: Json) -> bool:
        return annotations_of(obj).get(_SKIP_RECONCILE) in _TRUE

    def fields(self, paused: bool, obj: Json) -> Json:
        # The annotation alone does not stop a sync that is waiting to retry.
        running: Json = {"operation": None} if paused else {}
        return {"metadata": {"annotations": {_SKIP_RECONCILE: "true" if paused else None}}} | running

    def reach(self, obj: Json) -> str:
        return "Argo CD does not sync it, and does not update its status."

    def is_claimed_by_owner(self, obj: Json, field_manager: str) -> bool:
        return False


class _ArgoCdHandOver(HandOver):
    def next_step(self, obj: Json, related: Related) -> HandOverStep:
        # An ApplicationSet puts the finalizer back within moments, and the delete must not come after that.
        unchanged = Delete(ObjectKey.of(obj), dig(obj, "metadata", "resourceVersion"))
        last = self.deletion_step(obj) if is_terminating(obj) else unchanged
        return drop_finalizers(obj, resources.own_finalizers(obj)) or last

    def spares_release(self, obj: Json) -> bool:
        """Argo CD carries out the finalizers of a paused Application too."""
        return not resources.own_finalizers(obj)

    def note(self, obj: Json) -> str:
        source = _application_set(obj) or resources.application_of(obj)
        again = f"{source} recreates this Application for as long as it lists it." if source else super().note(obj)
        return f"{again} There is no Helm history, so Helm adopts the objects only with --take-ownership.".strip()


class ArgoCd(Applier, Pruning):
    kind = APPLICATION
    plural = "applications"
    pause = _SkipReconcile(plural)
    hand_over = _ArgoCdHandOver()
    has_status_subresource = False
    also_sees = syncs.SEEN_BY_THE_GATE
    mark_annotation = resources.TRACKING_ID
    controller_suffix = "application-controller"
    public_fields = (
        *(f"spec.destination.{field}" for field in ("namespace", "name", "server")),
        "spec.syncPolicy.automated.prune",
        "spec.syncPolicy.automated.enabled",
    )

    def installed(self, obj: Json) -> list[Installed]:
        found = resources.listing(obj)
        ref = ReleaseRef.listed_by(ObjectKey.of(obj))
        return [Installed(ref, found.namespace, found.chart or None, resources.other_cluster(obj))]

    def listing(self, obj: Json) -> Listing:
        return resources.listing(obj)

    def marked_by(self, live: Json) -> ObjectKey | None:
        return resources.application_of(live)

    def is_own_workload(self, live: Json) -> bool:
        return labels_of(live).get("app.kubernetes.io/part-of") == "argocd"

    def related(self, obj: Json) -> list[ObjectKey]:
        return resources.controller_to_ask(obj)

    def outlives_deletion(self, obj: Json, live: Json, related: Related) -> bool:
        return resources.outlives_deletion(obj, live, related)

    def unchecked_prunes(self, obj: Json, live: Json) -> tuple[ObjectKey, ...]:
        return syncs.unchecked_prunes(obj, live)

    def outlives_pruning(self, obj: Json, live: Json) -> bool:
        running = dig(obj, "operation", "sync")
        options = (running.get("syncOptions") or []) if running else resources.default_options(obj)
        return option("Prune", live, options) == "false"

    def is_undecided(self, obj: Json) -> bool:
        return comparisons.is_undecided(obj) or syncs.state_of(obj) == Sync.UNCLEAR

    def may_hide_prunes(self, obj: Json) -> bool:
        return syncs.may_hide_prunes(obj)

    def unseen_note(self, key: ObjectKey) -> str:
        return (
            f"It has the mark of Argo CD's {key}, which helmhold does not see in this cluster. If Argo CD asked for "
            "this delete, helmhold could not stop the rest of that sync or deletion, so the Application's Secrets, "
            "workloads and other objects may be gone."
        )

    def risks(self, obj: Json, installed: Sequence[Installed], related: Related) -> list[Risk]:
        key, (release,) = ObjectKey.of(obj), installed
        prunes, message = _coming_prunes(obj)
        prunes = tuple(each for each in prunes if syncs.is_selected(obj, each))
        if release.remote:
            prunes = tuple(each for each in prunes if _may_hold_data(each) and not self.outlives_pruning(obj, {}))
            message += f" In {release.remote}, that takes {listed([str(each) for each in prunes])}."
        if not prunes:
            return []
        compared = [dig(obj, "status", "sync", field) for field in ("revision", "revisions", "comparedTo")]
        return [
            Risk(
                Rule.SYNC_DROPS_DATA,
                release,
                f"A sync of {key} {message}",
                _REVERT,
                # No stakes tell two changes in another cluster apart.
                target=f"prune {digest(compared, length=8)}" if release.remote else "prune",
                certain=self._prunes_by_itself(obj) or syncs.state_of(obj) == Sync.WAITING,
                dormant_fix=f"Put the objects back in the source, or annotate them {_NEVER_PRUNE}.",
                prunes=prunes,
                requester=dig(obj, "operation", "initiatedBy", "username") or "Argo CD's automated sync",
            )
        ]

    def needs_a_look(self, view: Json) -> bool:
        return bool(dig(view, "status", "syncing"))

    def public_view(self, obj: Json) -> Json:
        """The status is large and changes all the time, so only a hash of what a pending prune depends on is sent."""
        pending = (resources.to_prune(obj), syncs.note_of(obj), syncs.state_of(obj), comparisons.is_undecided(obj))
        has_any = pending[0] or pending[2] != Sync.NONE
        return merged(super().public_view(obj), {"status": {"syncing": digest(*pending)}} if has_any else {})

    def object_weaknesses(self, obj: Json, live: Json) -> Iterator[Weakness]:
        key, defaults = ObjectKey.of(live), resources.default_options(obj)
        if option("Force", live, defaults) == "true":
            message = f"{key} is synced with Force=true, so a sync that cannot update it deletes it and makes it again."
            yield Weakness(Rule.UNINSTALL_ON_FAILURE, message, "Take Force=true out of its sync options.")
        from_prune = option("Prune", live, defaults) in ("false", "confirm")
        from_deletion = option("Delete", live, defaults) in ("false", "confirm")
        from_deletion = from_deletion or annotations_of(live).get(HELM_RESOURCE_POLICY) == "keep"
        fix = f"Have the chart render {resources.SYNC_OPTIONS}: Prune=false,Delete=false on it."
        if from_deletion and not from_prune:
            message = f"{key} is protected when its Application is deleted, but a sync can still prune it."
            yield Weakness(Rule.INEFFECTIVE_PROTECTION, message, fix)
        elif option("Prune", live, defaults) == "false" and not from_deletion:
            message = f"{key} is never pruned, but deleting its Application can still delete it."
            yield Weakness(Rule.INEFFECTIVE_PROTECTION, message, fix)

    def uninstalls_when_deleted(self, obj: Json, related: Related) -> bool:
        found = resources.listing(obj)
        if resources.other_cluster(obj) and not found.delete_hooks:
            return resources.cascades(obj) and any(map(_may_hold_data, found.objects))
        return resources.cascades(obj) or bool(found.delete_hooks)

    def applier_of(self, obj: Json) -> ObjectKey | None:
        return resources.application_of(obj)

    def acts_as(self, applier: Json, user: str) -> bool:
        return user.endswith(self.controller_suffix)

    def has_stopped_pruning(self, applier: Json, obj: Json, requester: str) -> bool:
        """A sync that replaces a claim lists it all along, so the refused sync must also be a thing of the past."""
        key, last = ObjectKey.of(obj), dig(applier, "status", "operationState", "phase")
        is_wanted = key in resources.listing(applier).objects and key not in resources.to_prune(applier)
        is_over = not applier.get("operation") and (last == "Succeeded" or syncs.has_moved_on(applier))
        is_settled = is_over and not comparisons.is_undecided(applier) and not is_terminating(applier)
        return self.acts_as(applier, requester) and is_wanted and is_settled

    def may_bring_intent(self, applier: Json, peers: Callable[[], Iterable[Json]], is_pruning: bool) -> bool:
        return bool((applier.get("operation") or self._prunes_by_itself(applier)) and syncs.unapplied_intents(applier))

    def _prunes_by_itself(self, obj: Json) -> bool:
        automated = dig(obj, "spec", "syncPolicy", "automated") or {}
        return bool(automated.get("prune")) and automated.get("enabled") is not False and not self.pause.is_set(obj)

    def deletion_hint(self, obj: Json) -> tuple[str, str]:
        if generator := _application_set(obj):
            return (
                f"It comes from {generator}, which deletes the Applications that it no longer generates.",
                "Have the ApplicationSet generate it again and reject this, or hand over.",
            )
        if parent := resources.application_of(obj):
            return f"It comes from {parent}, which prunes what leaves Git.", "Put it back in Git, or hand over."
        why, fix = super().deletion_hint(obj)
        return why, fix or "To remove the Application and keep its objects, hand over."

    def sync(self, obj: Json) -> Sync:
        return syncs.state_of(obj)

    def make_sync_wait(self, before: Json, obj: Json) -> Json | None:
        return syncs.make_wait(before, obj)

    def clarify_sync(self, obj: Json) -> Json | None:
        return syncs.clarify(obj)

    def undo_confirmation(self, before: Json, obj: Json) -> Json:
        return syncs.undo_confirmation(before, obj)

    def apply_intents_first(self, obj: Json) -> Json | None:
        return syncs.apply_intents_first(obj)

    def hold_sync(self, obj: Json, hold_id: str) -> Json:
        return syncs.hold(obj, hold_id)

    def release_sync(self, obj: Json) -> Json:
        return syncs.release(obj)

    def end_sync(self, obj: Json) -> Json:
        return syncs.end()


def _coming_prunes(app: Json) -> tuple[tuple[ObjectKey, ...], str]:
    """What the waiting sync or else the next one prunes, and the rest of a sentence about that sync."""
    if not syncs.waits_undescribed(app):
        return syncs.described_prunes(app), "prunes objects that have left its source, and that loses data."
    if (named := syncs.only_prunes(app)) is not None:
        return named, "to another revision than its target prunes an object, and that loses data."
    return resources.listing(app).objects, (
        "to another revision than its target may prune several objects. Argo CD does not say which, so any of the "
        "release's data may be among them."
    )


def _application_set(app: Json) -> str | None:
    owners = dig(app, "metadata", "ownerReferences") or ()
    names = (each.get("name") for each in owners if each.get("kind") == "ApplicationSet")
    return next((f"ApplicationSet {ObjectKey.of(app).namespace}/{name}" for name in names), None)
