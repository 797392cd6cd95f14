"""Keeps a second helmhold from taking the webhooks of one that is guarding the cluster."""

from helmhold.adapters.kubernetes import Kube
from helmhold.adapters.manifests import GateAddress
from helmhold.adapters.registration import ANCHOR, describe_location, live_webhooks, trusts
from helmhold.guard.gate.review import PROBE_ANSWER
from helmhold.guard.probes import ask_gate
from helmhold.guard.pure.overload import TRY_AGAIN
from helmhold.model.base import Json, dig
from helmhold.model.errors import Refused


def refuse_to_take_over(kube: Kube, address: GateAddress, owner: Json | None) -> None:
    """A restart, or another replica of the same chart, takes over nothing. `owner` is that chart's."""
    for configuration in live_webhooks(kube)[-1:]:
        if other := _live_other(kube, configuration, address, owner):
            where = describe_location(configuration["webhooks"][0]["clientConfig"])
            raise Refused(
                f"another helmhold guards cluster {kube.context}: {other} at {where}. Nothing was changed. "
                "To replace it, give --take-over or set HELMHOLD_TAKE_OVER=true, and then stop the other one."
            )


def _live_other(kube: Kube, configuration: Json, address: GateAddress, owner: Json | None) -> str | None:
    owners = dig(configuration, "metadata", "ownerReferences") or ()
    if any(each["name"] == ANCHOR.name for each in owners):
        # A chart's Pods come back by themselves, so it counts as live even while they are down.
        return None if owner else "its chart is installed, with the gate"
    is_at_our_address = describe_location(configuration["webhooks"][0]["clientConfig"]) == describe_location(
        address.location
    )
    # Two machines can both be at https://127.0.0.1:8443, but each has a certificate of its own.
    if is_at_our_address and trusts(configuration, address.ca_bundle):
        return None
    answer = ask_gate(kube)
    if PROBE_ANSWER in answer:
        return f"its gate answers, in {answer.partition(PROBE_ANSWER)[2].strip()} mode,"
    return "its gate is busy" if str(TRY_AGAIN.refusal) in answer else None
