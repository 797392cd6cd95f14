"""`snapshots`."""

import contextlib
from typing import Annotated

import typer

from helmhold.cli.contexts import AllContexts, Contexts, across, chosen_contexts
from helmhold.cli.options import Cluster, Format, Output, StoreLocation
from helmhold.cli.output import print_json, print_table, say
from helmhold.model.base import Json
from helmhold.model.errors import HelmholdError
from helmhold.model.snapshot import SnapshotName
from helmhold.settings import load_settings
from helmhold.wiring import parts


def snapshots(
    release: Annotated[str | None, typer.Argument(help="Only this release's.")] = None,
    namespace: Annotated[str | None, typer.Option("--namespace", "-n", help="Only this namespace's.")] = None,
    cluster: Cluster = None,
    store: StoreLocation = None,
    context: Contexts = None,
    all_contexts: AllContexts = False,
    output: Output = Format.TABLE,
) -> None:
    """List the snapshots in the store, of every cluster unless some are named. It needs no key."""
    settings = load_settings(store=store, cluster=cluster)
    wanted = {settings.cluster} if settings.cluster else set()
    if context or all_contexts or (settings.context and not wanted):
        contexts = chosen_contexts(context, all_contexts)
        # A cluster that is gone still has snapshots, most likely under its context's name.
        with contextlib.suppress(HelmholdError):
            wanted |= set(across(contexts, parts.cluster_name)[0].values())
        wanted |= {name for name in contexts if name}
    names = [name for name in parts.snapshot_reader(settings).names() if not wanted or name.cluster in wanted]
    shown = [n for n in names if release in (None, n.release) and namespace in (None, n.namespace, n.ref.home)]
    if output == Format.JSON:
        print_json({"snapshots": [snapshot_json(name) for name in shown]})
    elif shown:
        rows = [(n.id, n.cluster, n.namespace, n.release, n.revision, f"{n.taken_at:%Y-%m-%d %H:%M:%S}") for n in shown]
        print_table(("ID", "CLUSTER", "NAMESPACE", "RELEASE", "REVISION", "TAKEN (UTC)"), rows)
    else:
        say("No snapshots.")


def snapshot_json(name: SnapshotName) -> Json:
    return {
        "id": name.id,
        "cluster": name.cluster,
        "namespace": name.namespace,
        "storageNamespace": name.storage_namespace,
        "release": name.release,
        "revision": name.revision,
        "takenAt": name.taken_at.isoformat(),
        "path": name.path,
    }
