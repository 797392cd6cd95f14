"""The alert for a routine delete that took the last copy of a database's data. It asks nothing, and pages nobody."""

from helmhold.alerts.alert import Alert, subject_name
from helmhold.alerts.updates import AlertUpdate
from helmhold.model.base import digest
from helmhold.model.events import Passed
from helmhold.model.stakes import Harm
from helmhold.model.text import rough_duration, span_of

_RULE = "last-copy-deleted"


def last_copy_update(cluster: str, passed: Passed) -> AlertUpdate | None:
    case, claim = passed.case, passed.case.deleted
    if not claim or not passed.last_copy_kept_seconds:
        return None
    span = rough_duration(span_of(passed.last_copy_kept_seconds))
    is_retained = all(item.harm != Harm.WIPED for item in case.stakes.data)
    volume = "has the reclaim policy Retain, and stays" if is_retained else f"is kept for {span}, and then wiped"
    headline = f"Claim {claim.path} is being deleted, and no other replica has a copy. Its volume {volume}."
    named = case.release or claim
    command = f"helmhold undo {named.name} -n {named.namespace}"
    facts = (
        ("Why", f"Nobody was asked, because {passed.reason}."),
        ("Who", case.requester),
        ("Undo", f"If this was a mistake, run within {span}: {command}"),
        ("Undo", "Add --replace if a new, empty claim has taken its place."),
    )
    return AlertUpdate(
        key=digest(cluster, _RULE, claim.uid),
        cause=digest("notice", _RULE, subject_name(case)),
        cluster=cluster,
        namespace=named.namespace,
        subject=subject_name(case),
        rule=_RULE,
        status="nothing to answer",
        alert=Alert(f"{cluster} {subject_name(case)}: {_RULE}", headline, facts),
    )
