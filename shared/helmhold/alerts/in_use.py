"""What an alert says about a claim that a Pod uses, before its delete and after it."""

import shlex

from helmhold.model.hold import Hold
from helmhold.model.hold_status import ClaimInUse
from helmhold.model.text import listed

_RETAIN = '{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}'


def in_use_warning(hold: Hold) -> str:
    """It is short, because it shares the 300 characters of Slack's dialog."""
    if not hold.status.in_use:
        return ""
    first, *others = hold.status.in_use
    more = " More claims are in use." if others else ""
    return f"{_use(first)}.{more} Once deleted it stays Terminating, and a Pod's next restart is an outage."


def in_use_lines(hold: Hold) -> list[str]:
    uses = hold.status.in_use
    if not uses:
        return []
    danger = (
        "A deleted claim stays Terminating until no Pod uses it. The Pod keeps running until then, perhaps for weeks, "
        "and its next restart is an outage: it finds no claim, or an empty one."
    )
    return [f"{listed([_use(each) for each in uses], 3)}.", danger]


def way_out(hold: Hold) -> str:
    if not (hold.status.deletion and hold.status.in_use):
        return ""
    pods = listed(sorted({pod for each in hold.status.in_use for pod in each.pods}), 3)
    stop = f"stop {f'Pod {pods}' if pods else 'the Pods that use it'} at a time that suits you"
    stop += ", by scaling its workload to 0, or by deleting it if it has none"
    stop += " (change a StatefulSet's whenScaled: Delete first, or its other claims go too)"
    if doomed := [each.wipes for each in hold.status.in_use if each.wipes]:
        retain = shlex.join(("kubectl", "patch", "pv", *doomed, "-p", _RETAIN))
        return f"Its volume is not kept, and is wiped as soon as no Pod uses it. To keep the data, first run: {retain}"
    if hold.status.keep_seconds:
        return f"To finish the delete, {stop}. To get the data back after that, run: helmhold undo {hold.id}"
    return f"Copy out any data that you need now, because no volume is kept. To finish the delete, {stop}."


def _use(use: ClaimInUse) -> str:
    if not use.pods:
        return f"A Pod may use claim {use.claim} (helmhold could not list Pods)"
    who = f"Pod {use.pods[0]} uses" if len(use.pods) == 1 else f"Pods {listed(use.pods, 2)} use"
    return f"{who} claim {use.claim}"
