"""`volumes` and `purge`."""

import contextlib
from collections.abc import Sequence
from typing import Annotated

import typer

from helmhold.adapters.kubernetes import Forbidden, Kube
from helmhold.adapters.registration import is_registered
from helmhold.alerts.pure.auditing import volume_entries
from helmhold.cli.answers import Reply, checked_caller, record_answer, tidied_if_called_off, who_is_awaited
from helmhold.cli.audit import add_to_audit_log
from helmhold.cli.options import Context, Format, Output, StoreLocation, Yes
from helmhold.cli.output import confirm, print_json, print_table, say
from helmhold.cli.waiting import await_hold
from helmhold.guard.attempts.purges import purge_request
from helmhold.model.base import Json, utc_now
from helmhold.model.errors import Refused
from helmhold.model.hold import Answer, Hold, Refusal, State
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import VOLUME
from helmhold.model.text import counted, listed, rough_duration, span_of
from helmhold.recovery.pure.keeping import why_not_purged
from helmhold.recovery.volumes import KeptVolumes
from helmhold.releases.reader import ClusterReader
from helmhold.settings import Settings, load_settings
from helmhold.wiring import clusters, parts


def volumes(
    namespace: Annotated[str | None, typer.Option("--namespace", "-n", help="Only this namespace's.")] = None,
    context: Context = None,
    output: Output = Format.TABLE,
) -> None:
    """List the volumes that are kept after their claims were deleted, so that `undo` can bring them back."""
    everything = [kept for kept, _ in KeptVolumes(clusters.kube(load_settings(context=context))).all()]
    shown = [kept for kept in everything if namespace in (None, kept.claim.namespace, kept.release_namespace)]
    if output == Format.JSON:
        print_json({"volumes": [volume_json(kept) for kept in shown]})
    elif shown:
        print_volumes(shown)
    else:
        say("No kept volumes.")


def purge(
    release: Annotated[str, typer.Argument(help="The release's name or, for a volume of no release, its claim's.")],
    namespace: Annotated[str, typer.Option("--namespace", "-n", help="Its namespace.")],
    yes: Yes = False,
    store: StoreLocation = None,
    context: Context = None,
    output: Output = Format.TABLE,
) -> None:
    """Free a release's kept volumes now. Kubernetes then wipes them, and that cannot be undone.

    Where the policy names approvers, each of them runs this, and helmhold frees the volumes after the last.
    """
    settings = load_settings(context=context, store=store)
    kube = clusters.kube(settings)
    own, every = [pair for pair in KeptVolumes(kube).all() if pair[0].is_of(release, namespace)], kube.list(VOLUME)
    found = [(kept, why_not_purged(volume, every)) for kept, volume in own]
    chosen, spared = [kept for kept, why in found if not why], [f"{kept.volume}: {why}" for kept, why in found if why]
    if chosen and output != Format.JSON:
        print_volumes(chosen)
    if chosen:
        confirm(f"Wipe {counted(len(chosen), 'volume')} for good?", yes)
    hold = _purge_hold(kube, chosen) if chosen else None
    purged, left = _purge_by_hold(kube, hold, chosen) if hold else _purge_at_once(kube, settings, chosen)
    spared += left
    if output == Format.JSON:
        asked = {"hold": hold.id} if hold else {}
        print_json({"purged": [volume_json(kept) for kept in purged], "spared": spared} | asked)
    else:
        say(f"Freed {counted(len(purged), 'volume')}." if found else f"{namespace}/{release} has no kept volumes.")
    if spared:
        raise Refused(f"not freed: {listed(spared)}")


def _purge_hold(kube: Kube, chosen: Sequence[KeptVolume]) -> Hold | None:
    """None where one person can purge alone, as anyone can once helmhold has been removed."""
    is_guarded = any(kept.quorums for kept in chosen)
    try:
        if _is_removed(kube):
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
    return parts.holds(kube).open(case, Refusal(at=reader.now, by=case.requester), reader.policy.approval_lasts)


def _is_removed(kube: Kube) -> bool:
    """Uninstalling the chart leaves the CRD, and not everyone may look for the webhooks."""
    with contextlib.suppress(Forbidden):
        if not is_registered(kube, "webhooks"):
            return True
    return not is_registered(kube, "crd")


def _purge_at_once(kube: Kube, settings: Settings, chosen: Sequence[KeptVolume]) -> tuple[list[KeptVolume], list[str]]:
    user = kube.whoami()
    results = {kept.volume: KeptVolumes(kube).purge(kept.volume, user) for kept in chosen}
    purged = [kept for kept in results.values() if kept]
    cluster = settings.cluster or parts.cluster_name(kube)
    add_to_audit_log(settings, (entry for kept in purged for entry in volume_entries(cluster, kept)))
    return purged, [f"{name}: it changed meanwhile" for name, kept in results.items() if not kept]


def _purge_by_hold(kube: Kube, hold: Hold, chosen: Sequence[KeptVolume]) -> tuple[list[KeptVolume], list[str]]:
    holds, reply = parts.holds(kube), Reply(Answer.APPROVE, "", True, Format.TABLE)
    with tidied_if_called_off(holds, hold):
        if not hold.approves(utc_now()):
            hold = record_answer(holds, hold, reply, checked_caller(kube, hold, reply))
    if waiting := who_is_awaited(hold, Answer.APPROVE):
        return [], [waiting]
    hold = await_hold(holds, hold, lambda latest: latest.closed or bool(latest.status.blocked))
    if hold.state(utc_now()) == State.DONE:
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
