"""Keeps a second helmhold from taking the webhooks of one that is guarding the cluster."""

from helmhold.adapters.kubernetes import Forbidden, Kube
from helmhold.adapters.manifests import INTENT_WEBHOOK, GateAddress
from helmhold.adapters.registration import ANCHOR, describe_location, leads_to, live_webhooks
from helmhold.gate.replies import PROBE_ANSWER
from helmhold.installation.probes import ask_gate
from helmhold.model.base import Json, dig
from helmhold.model.errors import Refused
from helmhold.model.policy import Mode

# How the API server reports a gate that is not there, or one that has another certificate.
_ABSENT = ("connection refused", "no such host", "no route to host", "no endpoints available", "not found", "x509:")


def refuse_to_take_over(kube: Kube, address: GateAddress, mode: Mode, owner: Json | None) -> None:
    """A restart, or another replica of the same chart, takes over nothing. `owner` is that chart's."""
    if other := _other_installation(kube, address, mode, owner):
        raise Refused(
            f"another helmhold guards cluster {kube.context}: {other}. Nothing was changed. "
            "To replace it, give --take-over or set HELMHOLD_TAKE_OVER=true, and then stop the other one."
        )


def _other_installation(kube: Kube, address: GateAddress, mode: Mode, owner: Json | None) -> str | None:
    """A chart's Pods come back by themselves, so it counts as live while they are down or have yet to register."""
    if not (configurations := live_webhooks(kube)):
        return "its chart is installed, with no webhooks yet" if not owner and _has_chart(kube) else None
    configuration = configurations[-1]
    where = describe_location(configuration["webhooks"][0]["clientConfig"])
    if any(each["name"] == ANCHOR.name for each in dig(configuration, "metadata", "ownerReferences") or ()):
        return None if owner else f"its chart is installed, with the gate at {where}"
    if leads_to(configuration, address):
        return None
    sign = _sign_of_life(kube, configuration, mode)
    return sign and f"{sign} at {where}"


def _has_chart(kube: Kube) -> bool:
    try:
        return kube.get(ANCHOR) is not None
    except Forbidden:
        # A role that was written by hand for a lone process has no reason to include this.
        return False


def _sign_of_life(kube: Kube, configuration: Json, mode: Mode) -> str | None:
    answer = ask_gate(kube)
    if PROBE_ANSWER in answer:
        return f"its gate answers, in {answer.partition(PROBE_ANSWER)[2].strip()} mode,"
    if answer and not any(sign in answer for sign in _ABSENT):
        return "its gate is slow or failing, but may be alive,"
    enforces = any(
        each["failurePolicy"] == "Fail" and each["name"] != INTENT_WEBHOOK for each in configuration["webhooks"]
    )
    return "it enforces, and its gate may only be restarting," if enforces and mode == Mode.OBSERVE else None
