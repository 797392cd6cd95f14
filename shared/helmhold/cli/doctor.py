"""`doctor`."""

import time
from dataclasses import asdict
from typing import Annotated

import typer

from helmhold.adapters.kubernetes import Kube
from helmhold.cli.options import Context, Format, KeyFile, Output, StoreLocation
from helmhold.cli.output import print_json, print_table, say
from helmhold.guard.doctor import Check, ask_for_trial, check_coverage, check_earlier_snapshot, check_trial, check_up
from helmhold.model.errors import Refused
from helmhold.model.policy import Mode
from helmhold.settings import LONGEST_INTERVAL, Settings, load_settings
from helmhold.wiring import clusters, parts
from helmhold.wiring.trials import open_newest_snapshot, with_given_key


def doctor(
    wait: Annotated[int, typer.Option(min=0, max=LONGEST_INTERVAL, help="Keep trying for this many seconds.")] = 0,
    enforcing: Annotated[bool, typer.Option("--enforcing", help="Fail if the gate is in observe mode.")] = False,
    namespace: Annotated[str, typer.Option("--namespace", "-n", help="Where to send the dry runs.")] = "default",
    context: Context = None,
    output: Output = Format.TABLE,
    store: StoreLocation = None,
    key_file: KeyFile = None,
) -> None:
    """Prove that the gate answers and that a snapshot can be written. Exits 0 once both hold."""
    settings = load_settings(context=context, store=store, key_file=key_file)
    kube, deadline = clusters.kube(settings), time.monotonic() + wait
    while True:
        checks = list(check_up(kube, namespace))
        if mode := next((check.mode for check in checks if check.mode), None):
            checks += [check_coverage(kube, mode), _check_snapshots(kube, settings)]
        failed = next((check for check in checks if not check.ok), None)
        if not failed or time.monotonic() > deadline:
            break
        time.sleep(0.2)
    if output == Format.JSON:
        print_json({"ok": not failed, "mode": mode, "checks": [asdict(check) for check in checks]})
    else:
        print_table(("CHECK", "RESULT", "DETAIL"), [(c.name, _result(c), c.detail) for c in checks])
    if failed:
        raise Refused(f"protection is not live: {failed.name}: {failed.detail}")
    if enforcing and mode == Mode.OBSERVE:
        raise Refused("the gate is in observe mode, and refuses nothing")
    if output != Format.JSON:
        say("Protection is live." if mode == Mode.ENFORCE else "Observe mode is live: it reports, and refuses nothing.")
        if partial := [check.name for check in checks if check.partial]:
            say(f"Read the detail of {' and '.join(partial)} above, which says what that does not include.")


def _check_snapshots(kube: Kube, settings: Settings) -> Check:
    if trial := ask_for_trial(kube):
        return check_trial(with_given_key(trial, settings))
    return check_earlier_snapshot(lambda: open_newest_snapshot(settings, parts.cluster_name(kube)))


def _result(check: Check) -> str:
    return "FAILED" if not check.ok else "partly" if check.partial else "ok"
