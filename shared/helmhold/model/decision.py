"""What a person can say to a Hold, and the record of their saying it."""

import re
from enum import StrEnum

from pydantic import AwareDatetime

from helmhold.model.base import Model, digest

# The `via` of an approval that helmhold gives itself, and of a click or an Intent that it passes on.
BY_POLICY = "policy"
BY_INTENT = "intent"
IN_SLACK = "slack"
SLACK_ID = "[UW][A-Z0-9]+"


class Answer(StrEnum):
    APPROVE = "approve"
    REJECT = "reject"
    RESUME = "resume"
    HAND_OVER = "hand-over"
    MIGRATE = "migrate"
    # Slack's button on a Hold that has ended. It is never stored, because it opens a Hold of its own.
    UNDO = "undo"


class Decision(Model):
    answer: Answer
    by: str
    at: AwareDatetime
    via: str = "kubectl"
    reason: str = ""
    round: int = 1
    # How long an approval lasts. Without it, the policy says.
    until: AwareDatetime | None = None
    without_snapshot: bool = False
    # Those of the person's Kubernetes groups that the Hold names as approvers.
    groups: tuple[str, ...] | None = None
    # On an agreement: the time of the decision that stood when it was given. A later decision voids it.
    follows: AwareDatetime | None = None
    # Set on a copy of an answer that was given in the cluster that has the release.
    cluster: str | None = None

    @property
    def id(self) -> str:
        return digest(self.answer, self.by, self.at.timestamp(), self.without_snapshot)

    @property
    def slack_id(self) -> str | None:
        """A click is recorded as `name (ID)`. People choose their own names, so only the id counts."""
        found = re.search(rf"({SLACK_ID})\)?$", self.by) if self.via == IN_SLACK else None
        return found[1] if found else None
