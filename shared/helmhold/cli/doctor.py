"""`doctor`."""

import time
from dataclasses import asdict
from typing import Annotated

import typer

from helmhold.cli.options import Context, Format, Output
from helmhold.cli.output import print_json, print_table, say
from helmhold.guard.doctor import check_up
from helmhold.model.errors import Refused
from helmhold.model.policy import Mode
from helmhold.settings import load_settings
from helmhold.wiring import clusters


def doctor(
    wait: Annotated[int, typer.Option(min=0, help="Keep trying for this many seconds.")] = 0,
    enforcing: Annotated[bool, typer.Option("--enforcing", help="Fail if the gate is in observe mode.")] = False,
    namespace: Annotated[str, typer.Option("--namespace", "-n", help="Where to send the dry runs.")] = "default",
    context: Context = None,
    output: Output = Format.TABLE,
) -> None:
    """Prove with dry runs that the gate answers. Exits 0 once it does."""
    kube, deadline = clusters.kube(load_settings(context=context)), time.monotonic() + wait
    while True:
        checks = list(check_up(kube, namespace))
        failed = next((check for check in checks if not check.ok), None)
        if not failed or time.monotonic() > deadline:
            break
        time.sleep(0.2)
    mode = next((check.mode for check in checks if check.mode), None)
    if output == Format.JSON:
        print_json({"ok": not failed, "mode": mode, "checks": [asdict(check) for check in checks]})
    else:
        print_table(("CHECK", "RESULT", "DETAIL"), [(c.name, "ok" if c.ok else "FAILED", c.detail) for c in checks])
    if failed:
        raise Refused(f"protection is not live: {failed.name}: {failed.detail}")
    if enforcing and mode == Mode.OBSERVE:
        raise Refused("the gate is in observe mode, and refuses nothing")
    if output != Format.JSON:
        say("Protection is live." if mode == Mode.ENFORCE else "Observe mode is live: it reports, and refuses nothing.")
