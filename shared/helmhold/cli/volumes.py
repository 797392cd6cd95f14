"""`volumes` and `purge`."""

from collections.abc import Sequence
from typing import Annotated

import typer

from helmhold.adapters.hold_opening import HoldOpener
from helmhold.adapters.kubernetes import Forbidden, Kube
from helmhold.adapters.registration import is_removed
from helmhold.alerts.auditing import volume_entries
from helmhold.cli.answers import (
    approve_request,
    who_is_awaited,
)
from helmhold.cli.audit import add_to_audit_log
from helmhold.cli.options import Context, Format, Output, StoreLocation, Yes
from helmhold.cli.output import confirm, print_json, print_table, say, warn
from helmhold.cli.rewind_points import point_json, points_to_purge, print_points, purge_points, visible_points
from helmhold.cli.target import Namespace, chosen_namespace, cluster_to_change
from helmhold.cli.waiting import await_hold
from helmhold.model.base import Json
from helmhold.model.decision import Answer
from helmhold.model.errors import Refused
from helmhold.model.hold import Hold, Refusal
from helmhold.model.hold_status import State
from helmhold.model.kept import KeptVolume
from helmhold.model.text import counted, listed, rough_duration, span_of
from helmhold.releases.reader import ClusterReader
from helmhold.rewind.points import Point
from helmhold.settings import Settings, load_settings
from helmhold.volumes.kept import KeptVolumes
from helmhold.volumes.life import why_not_purged
from helmhold.volumes.purges import purge_request
from helmhold.volumes.waiting import WaitingClaim
from helmhold.wiring import clusters, parts


def volumes(
    namespace: Annotated[str | None, typer.Option("--namespace", "-n", help="Only this namespace's.")] = None,
    context: Context = None,
    output: Output = Format.TABLE,
) -> None:
    """List the volumes that are kept after their claims were deleted, for `undo`, and the rewind points.

    You need the rights to list volumes, claims, StorageClasses and events.
    """
    kube = clusters.kube(load_settings(context=context))
    in_cluster = KeptVolumes(kube)
    everything, waiting = [kept for kept, _ in in_cluster.all()], list[WaitingClaim]()
    shown = [kept for kept in everything if namespace in (None, kept.claim.namespace, kept.release_namespace)]
    try:
        found = in_cluster.waiting_claims()
        waiting = [
            each
            for each in found
            if namespace in (None, each.claim.namespace) or any(kept in shown for kept in each.volumes)
        ]
    except Forbidden:
        warn("you may not list claims, storage classes or events, so no Pending claim was looked for")
    points = [each for each in visible_points(kube) if namespace in (None, each.occasion.namespace)]
    if output == Format.JSON:
        pending = {"pendingClaims": [_waiting_json(each) for each in waiting]} if waiting else {}
        print_json({"volumes": [volume_json(kept) for kept in shown]} | pending | _points_json(points))
        return
    if shown:
        print_volumes(shown)
    else:
        say("No kept volumes.")
    if points:
        say()
        print_points(points)
    for each in waiting:
        say(f"{each.message} {each.fix}")


def _points_json(points: Sequence[Point]) -> Json:
    return {"rewindPoints": [point_json(each) for each in points]} if points else {}


def _waiting_json(waiting: WaitingClaim) -> Json:
    names = [kept.volume for kept in waiting.volumes]
    return {
        "namespace": waiting.claim.namespace,
        "claim": waiting.claim.name,
        "reason": waiting.reason,
        "volumes": names,
    }


def purge(
    release: Annotated[str, typer.Argument(help="The name of a release, a claim or a kept volume.")],
    namespace: Namespace = None,
    yes: Yes = False,
    store: StoreLocation = None,
    context: Context = None,
    output: Output = Format.TABLE,
) -> None:
    """Free a release's kept volumes and rewind points now. They are then wiped, and that cannot be undone.

    Where the policy names approvers, each of them runs this, and helmhold frees the volumes after the last.
    Such a release's rewind points stay until their time is up.

    You need the rights of `helmhold volumes`, and those to patch volumes and delete CSI snapshots. With approvers, you
    also need to read namespaces and CRDs, and to write Holds.
    """
    settings = load_settings(context=context, store=store)
    kube = cluster_to_change(settings)
    namespace = chosen_namespace(kube, namespace)
    everything = KeptVolumes(kube).all()
    of_release = [pair for pair in everything if pair[0].is_of(release, namespace)]
    own = of_release or [pair for pair in everything if pair[0].goes_by(release, namespace)]
    together, every = {kept.volume for kept, _ in own}, KeptVolumes(kube).neighbours([volume for _, volume in own])
    found = [(kept, why_not_purged(volume, every, together)) for kept, volume in own]
    chosen, spared = [kept for kept, why in found if not why], [f"{kept.volume}: {why}" for kept, why in found if why]
    if chosen and output != Format.JSON:
        print_volumes(chosen)
    points, staying = points_to_purge(kube, release, namespace)
    if points and output != Format.JSON:
        print_points(points)
    if chosen or points:
        confirm(f"Wipe {_amount(chosen, points)} for good?", yes)
    hold = _purge_hold(kube, chosen) if chosen else None
    purged, left = _purge_by_hold(kube, hold, chosen) if hold else _purge_at_once(kube, settings, chosen)
    freed, refused = purge_points(kube, settings, points)
    spared += [*left, *staying, *refused]
    if output == Format.JSON:
        asked = {"hold": hold.id} if hold else {}
        print_json({"purged": [volume_json(kept) for kept in purged], "spared": spared} | asked | _points_json(freed))
    else:
        has_any = found or points or staying
        say(f"Freed {_amount(purged, freed)}." if has_any else f"{namespace}/{release} has no kept volumes.")
    if spared:
        raise Refused(f"not freed: {listed(spared)}")


def _amount(kept: Sequence[KeptVolume], points: Sequence[Point]) -> str:
    return counted(len(kept), "volume") + (f" and {counted(len(points), 'rewind point')}" if points else "")


def _purge_hold(kube: Kube, chosen: Sequence[KeptVolume]) -> Hold | None:
    """None where one person can purge alone, as anyone can once helmhold has been removed."""
    is_guarded = any(kept.quorums for kept in chosen)
    try:
        if is_removed(kube):
            return None
        reader = ClusterReader(parts.registered_cluster(kube))
    except Forbidden:
        # The right to edit volumes has always been enough for those that were kept with no approvers.
        if is_guarded:
            raise
        return None
    case = purge_request(reader, chosen, kube.whoami())
    if not (is_guarded or case.quorums):
        return None
    refusal = Refusal(at=reader.now, by=case.requester)
    return HoldOpener(parts.holds(kube)).open(case, refusal, reader.policy.approval_lasts)


def _purge_at_once(kube: Kube, settings: Settings, chosen: Sequence[KeptVolume]) -> tuple[list[KeptVolume], list[str]]:
    user = kube.whoami()
    results = {kept.volume: KeptVolumes(kube).purge(kept, user, chosen) for kept in chosen}
    purged = [kept for kept in results.values() if kept]
    cluster = settings.cluster or parts.cluster_name(kube)
    add_to_audit_log(settings, (entry for kept in purged for entry in volume_entries(cluster, kept)))
    return purged, [f"{name}: it changed meanwhile" for name, kept in results.items() if not kept]


def _purge_by_hold(kube: Kube, hold: Hold, chosen: Sequence[KeptVolume]) -> tuple[list[KeptVolume], list[str]]:
    holds, hold = parts.holds(kube), approve_request(kube, hold)
    if waiting := who_is_awaited(hold, Answer.APPROVE, kube.now()):
        return [], [waiting]
    hold = await_hold(holds, hold, lambda latest: latest.closed or bool(latest.status.blocked))
    if hold.state(kube.now()) == State.DONE:
        return list(chosen), []
    still_kept = {kept.volume for kept, _ in KeptVolumes(kube).all()}
    why = hold.status.blocked or "is helmhold running?"
    return [kept for kept in chosen if kept.volume not in still_kept], [f"Hold {hold.id} is not done ({why})"]


def volume_json(kept: KeptVolume) -> Json:
    return {
        "name": kept.volume,
        "namespace": kept.claim.namespace,
        "claim": kept.claim.name,
        "release": kept.release.name if kept.release else None,
        "size": kept.size,
        "keptUntil": kept.until.isoformat() if kept.until and not kept.undoing_since else None,
    }


def print_volumes(shown: Sequence[KeptVolume]) -> None:
    rows = [
        (
            kept.volume,
            kept.claim.namespace,
            kept.claim.name,
            kept.release and kept.release.name,
            kept.size,
            _until(kept),
        )
        for kept in shown
    ]
    print_table(("VOLUME", "NAMESPACE", "CLAIM", "RELEASE", "SIZE", "KEPT UNTIL (UTC)"), rows)


def _until(kept: KeptVolume) -> str:
    if kept.undoing_since:
        return "an undo is finished"
    span = rough_duration(span_of(kept.seconds))
    return f"{kept.until:%Y-%m-%d %H:%M}" if kept.until else f"{span} after its claim is gone"
