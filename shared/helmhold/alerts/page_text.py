"""What a page adds to an alert, for a reader who has just woken up and has many clusters in one kubeconfig."""

import re
import shlex
from dataclasses import dataclass, replace

from helmhold.alerts.updates import AlertUpdate

RUNBOOK = "Runbook"
# Those of helmhold's commands that alerts quote, and that reach a cluster.
TAKE_A_CONTEXT = (
    "approve",
    "doctor",
    "hand-over",
    "migrate",
    "purge",
    "reject",
    "resume",
    "rewind",
    "show",
    "undo",
    "volumes",
)
# A command stands in backticks or after a colon. Anywhere else, "helmhold" begins a sentence about it.
_COMMAND = re.compile(rf"(?:^|(?<=`)|(?<=: ))(?:kubectl|helmhold (?:{'|'.join(TAKE_A_CONTEXT)}))(?=[ `]|$)")
_NO_LINK = "`helmhold runbook` prints it."


@dataclass(frozen=True)
class PageText:
    runbook_url: str | None = None
    context_pattern: str = "{cluster}"

    def completed(self, update: AlertUpdate) -> AlertUpdate:
        alert, here = update.alert, self._flag(update.cluster)
        for_fix = self._flag(update.fix_cluster or update.cluster)
        facts = [(label, _aimed(text, for_fix if label == "Fix" else here)) for label, text in alert.facts]
        first = [(RUNBOOK, self.runbook_url or _NO_LINK)]
        if update.why_it_pages:
            first.append(("Paged", update.why_it_pages))
        if update.question:
            first.append(("Details", f"helmhold show {update.question.hold} {here}"))
        # A pager cuts a long text off at its end.
        facts.sort(key=lambda fact: fact[0] != "Commit")
        choices = tuple(replace(choice, command=f"{choice.command} {here}") for choice in alert.choices)
        alert = replace(alert, headline=_aimed(alert.headline, here), facts=(*first, *facts), choices=choices)
        return update.model_copy(update={"alert": alert})

    def _flag(self, cluster: str) -> str:
        return f"--context {shlex.quote(self.context_pattern.replace('{cluster}', cluster))}"


def runbook_link(update: AlertUpdate) -> str | None:
    text = dict(update.alert.facts).get(RUNBOOK)
    return None if text == _NO_LINK else text


def _aimed(text: str, flag: str) -> str:
    return _COMMAND.sub(lambda command: f"{command[0]} {flag}", text)
