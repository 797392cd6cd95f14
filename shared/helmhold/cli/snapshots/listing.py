"""`snapshots`."""

import contextlib
from typing import Annotated

import typer

from helmhold.cli.contexts import AllContexts, Contexts, across, chosen_contexts
from helmhold.cli.options import Cluster, Format, Output, StoreLocation
from helmhold.cli.output import print_json, print_table, say
from helmhold.model.base import Json
from helmhold.model.errors import HelmholdError
from helmhold.settings import load_settings
from helmhold.snapshots.old_secret import OldSecretName, secrets_folder
from helmhold.wiring import parts


def snapshots(
    release: Annotated[str | None, typer.Argument(help="Only this release's.")] = None,
    namespace: Annotated[str | None, typer.Option("--namespace", "-n", help="Only this namespace's.")] = None,
    secrets: Annotated[
        bool, typer.Option("--secrets", help="List those of Secrets that lost a value. The name is then a Secret's.")
    ] = False,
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
    reader = parts.snapshot_reader(settings)
    clusters = sorted(wanted) or reader.clusters()
    if secrets:
        paths = (path for each in clusters for path in reader.store.paths(secrets_folder(each)))
        stored = filter(None, map(OldSecretName.parse, paths))
        named = (each for each in stored if release in (None, each.name) and namespace in (None, each.namespace))
        _print_secrets(sorted(named), output)
        return
    names = sorted(name for each in clusters for name in reader.names(each))
    shown = [n for n in names if release in (None, n.release) and namespace in (None, n.namespace, n.ref.home)]
    if output == Format.JSON:
        print_json({"snapshots": [name.to_json() for name in shown]})
    elif shown:
        rows = [(n.id, n.cluster, n.namespace, n.release, n.revision, f"{n.taken_at:%Y-%m-%d %H:%M:%S}") for n in shown]
        print_table(("ID", "CLUSTER", "NAMESPACE", "RELEASE", "REVISION", "TAKEN (UTC)"), rows)
    else:
        say("No snapshots.")


def _print_secrets(names: list[OldSecretName], output: Format) -> None:
    if output == Format.JSON:
        print_json({"snapshots": [_secret_json(name) for name in names]})
    elif names:
        rows = [(n.id, n.cluster, n.namespace, n.name, f"{n.taken_at:%Y-%m-%d %H:%M:%S}") for n in names]
        print_table(("ID", "CLUSTER", "NAMESPACE", "SECRET", "TAKEN (UTC)"), rows)
    else:
        say("No snapshots.")


def _secret_json(name: OldSecretName) -> Json:
    place = {"cluster": name.cluster, "namespace": name.namespace, "secret": name.name}
    return {"id": name.id, **place, "takenAt": name.taken_at.isoformat(), "path": name.path}
