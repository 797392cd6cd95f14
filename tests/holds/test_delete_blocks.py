"""What the admission policy is told to refuse, as a Hold is answered and its refusal ends."""

from datetime import timedelta

from helmhold.model.decision import Answer
from helmhold.model.delete_block import DeleteBlock, lifted, wanted_block
from helmhold.model.hold import Refusal
from helmhold.model.hold_status import HoldStatus
from helmhold.model.stakes import Stakes
from tests.support import builders
from tests.support.builders import NOW
from tests.support.table import situations

AT_OPENING, LATEST = ("Secret/shop/db",), ("Secret/shop/db", "ConfigMap/shop/replaced-later")


def refusing(answer=None, ungated=AT_OPENING, ago=timedelta(), **changes):
    refusal = Refusal(at=NOW - ago, by="deployer", record="record-1")
    case = builders.case(stakes=Stakes(ungated=ungated))
    hold = builders.hold(case, answer, status=HoldStatus(snapshot="abc"), last_refusal=refusal)
    return hold.model_copy(update={"labelled_refusing": True, "generation": 5} | changes)


def block(generation, objects=LATEST, lifted=False):
    return DeleteBlock(objects=objects, hold_generation=generation, lifted=lifted)


APPROVED, REJECTED, ENDED = refusing(Answer.APPROVE), refusing(Answer.REJECT), refusing(labelled_refusing=False)


@situations(
    ("hold", "stored", "record_stands", "wanted"),
    {
        "the gate's list stands": (refusing(), block(4), True, block(4)),
        "the gate could not write it": (refusing(), None, True, block(5, AT_OPENING)),
        "the gate hears of every object": (refusing(ungated=()), None, True, None),
        "approved": (APPROVED, block(4), True, block(5, lifted=True)),
        "approved and lifted": (APPROVED, block(4, lifted=True), True, block(4, lifted=True)),
        "approved with none": (APPROVED, None, True, None),
        "the yes was taken back": (REJECTED, block(4, lifted=True), True, block(5)),
        "that, with the uninstall under way": (REJECTED, block(4, lifted=True), False, block(4, lifted=True)),
        "an admitted upgrade is not stored yet": (refusing(), block(5, lifted=True), True, block(5, lifted=True)),
        "the record was replaced": (refusing(), None, False, None),
        "the refusal has run out": (refusing(ago=timedelta(hours=1)), None, True, None),
        "an older replica ended the refusal": (ENDED, block(4), True, None),
        "refused again since the Hold was read": (ENDED, block(6), True, block(6)),
        "that, after a yes": (APPROVED, block(6), True, block(6)),
    },
)
def test_the_block_follows_its_hold(hold, stored, record_stands, wanted):
    assert wanted_block(hold, stored, record_stands, NOW) == wanted
    assert wanted_block(hold, wanted, record_stands, NOW) == wanted


def test_a_block_is_lifted_only_by_one_who_has_seen_its_refusal():
    assert lifted(block(6), refusing()) == block(6)
    assert lifted(block(5), refusing()) == block(5, lifted=True)
