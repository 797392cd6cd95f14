"""`volumes` and `purge`."""

from collections.abc import Sequence
from typing import Annotated

import typer

from helmhold.alerts.pure.auditing import volume_entries
from helmhold.cli.audit import add_to_audit_log
from helmhold.cli.options import Context, Format, Output, StoreLocation, Yes
from helmhold.cli.output import confirm, print_json, print_table, say
from helmhold.model.base import Json
from helmhold.model.errors import Refused
from helmhold.model.kept import KeptVolume
from helmhold.model.keys import VOLUME
from helmhold.model.text import counted, listed, rough_duration, span_of
from helmhold.recovery.pure.keeping import why_not_purged
from helmhold.recovery.volumes import KeptVolumes
from helmhold.settings import load_settings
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
    """Free a release's kept volumes now. Kubernetes then wipes them, and that cannot be undone."""
    settings = load_settings(context=context, store=store)
    kube = clusters.kube(settings)
    kept_volumes = KeptVolumes(kube)
    own, every = [pair for pair in kept_volumes.all() if pair[0].is_of(release, namespace)], kube.list(VOLUME)
    found = [(kept, why_not_purged(volume, every)) for kept, volume in own]
    chosen, spared = [kept for kept, why in found if not why], [f"{kept.volume}: {why}" for kept, why in found if why]
    if chosen and output != Format.JSON:
        print_volumes(chosen)
    if chosen:
        confirm(f"Wipe {counted(len(chosen), 'volume')} for good?", yes)
    user = kube.whoami()
    results = {kept.volume: kept_volumes.purge(kept.volume, user) for kept in chosen}
    purged = [kept for kept in results.values() if kept]
    spared += [f"{name}: it changed meanwhile" for name, kept in results.items() if not kept]
    cluster = settings.cluster or parts.cluster_name(kube)
    add_to_audit_log(settings, (entry for kept in purged for entry in volume_entries(cluster, kept)))
    if output == Format.JSON:
        print_json({"purged": [volume_json(kept) for kept in purged], "spared": spared})
    else:
        say(f"Freed {counted(len(purged), 'volume')}." if found else f"{namespace}/{release} has no kept volumes.")
    if spared:
        raise Refused(f"not freed: {listed(spared)}")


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
