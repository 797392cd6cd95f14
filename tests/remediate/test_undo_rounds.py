"""Which loss a yes covers, and what the running helmhold says of one that it cannot find again."""

from types import SimpleNamespace

from helmhold.model.undoing import UndoPart
from helmhold.remediate.undo_rounds import matching, take_rounds
from helmhold.undo.gather import Undo
from helmhold.undo.losses import Loss
from helmhold.undo.search import shown_plan
from helmhold.writing.plan import Plan
from helmhold.writing.steps import Step
from tests.support.builders import NOW
from tests.support.table import situations


def of_secrets(*old_secrets):
    undo = Undo(SimpleNamespace(kube=None), Loss(NOW, None), None, lambda _: False)
    undo.wanted, undo.source, undo.old_secrets = [], "old values", set(old_secrets)
    return undo


SHOWN = shown_plan(of_secrets("keys at noon", "token at noon"), Plan([Step("put them back")]))


@situations(
    ("found", "is_covered"),
    {
        "what was shown": (["keys at noon", "token at noon"], True),
        "the rest of it": (["token at noon"], True),
        "only the restarts are left": ([], True),
        "one more Secret was deleted": (["keys at noon", "token at noon", "other at one"], False),
        "a later version of one": (["keys at one", "token at noon"], False),
    },
)
def test_a_yes_covers_only_the_old_values_that_were_shown(found, is_covered):
    assert bool(matching(SHOWN, [of_secrets(*found)])) == is_covered


@situations(
    ("undos", "taken", "says"),
    {
        "they are not found again": ([], (), "not found again"),
        "the loss has grown in mid-run": ([of_secrets("token at noon", "other at one")], ("keys",), "not all are back"),
    },
)
def test_old_values_that_did_not_go_back_are_not_called_undone(undos, taken, says):
    part, awaited = take_rounds(None, None, UndoPart(plan=SHOWN, memory={"taken": taken}), undos, print)
    assert ([says in line for line in part.shortfalls], awaited) == ([True], None)
