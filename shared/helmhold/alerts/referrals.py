"""What an alert says when its question has been passed to the cluster that has the release."""

from helmhold.holds.referring import awaited_elsewhere, follows_referral
from helmhold.model.hold import Hold
from helmhold.model.text import listed


def referral_line(hold: Hold) -> str:
    referral = hold.status.referral
    if not referral or not follows_referral(hold):
        return ""
    if awaited := [f"Hold {each.hold} in cluster {each.cluster}" for each in awaited_elsewhere(hold)]:
        return f"Give the answer beside the data, in {listed(awaited)}. This Hold follows that answer."
    if hold.answer:
        return ""
    if referral.problem:
        return f"helmhold could not ask in {referral.problem}. After a yes here, a helmhold there asks too."
    if referral.holds:
        return "It was approved beside the data. If this Hold goes on waiting, it needs its own approvers too."
    return "The helmhold beside the release would let it go unasked, so this is the only question."
