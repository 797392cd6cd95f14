"""What the gate tells the person whose request it refuses."""

import shlex
from collections import Counter

from helmhold.model.admission import Reply
from helmhold.model.case import Case
from helmhold.model.hold import Answer, Hold
from helmhold.model.names import PROTECT
from helmhold.model.policy import Protect
from helmhold.model.stakes import Fate
from helmhold.model.text import counted


def refusal(case: Case, hold: Hold | None, is_mark: bool = False) -> Reply:
    name = hold.id if hold else case.hold_id
    rejected = f" {hold.decision.by} rejected it." if hold and hold.decision and hold.answer == Answer.REJECT else ""
    what = f"helmhold: held in Hold {name}. {case.message}{rejected}"
    following = f"Next: helmhold show {name}, or to go ahead: helmhold approve {name}"
    # Helm hides the reason for a refused mark, but it prints warnings. Every other client prints the reason itself.
    warnings = (what, f"helmhold: {_loss(case)}{following}", *_opt_out(case)) if is_mark else ()
    return Reply(refusal=f"{what} {following}", warnings=warnings, hold=name)


def later_refusal(hold: Hold) -> Reply:
    """Helm goes on to try every object. The refusal of its first write has said the rest."""
    text = f"helmhold: held in Hold {hold.id}, as part of a refused uninstall. Next: helmhold show {hold.id}"
    return Reply(refusal=text, hold=hold.id)


def _loss(case: Case) -> str:
    counts = Counter(item.fate for item in case.stakes.data if item.harm)
    verbs = {Fate.DESTROYED: "delete", Fate.CUT_OFF: "cut off"}
    effects = [f"{verbs[fate]} {counted(counts[fate], 'data object')}" for fate in Fate if counts[fate]]
    effects += ["run delete hooks"] if case.stakes.delete_hooks else []
    return f"It would {' and '.join(effects)}. " if effects else ""


def _opt_out(case: Case) -> list[str]:
    return [
        "helmhold: If this namespace is throwaway, turn protection off with: "
        + shlex.join(("kubectl", "label", "namespace", release.namespace, f"{PROTECT}={Protect.NEVER}"))
        for release in case.releases[:1]
    ]
