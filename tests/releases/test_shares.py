"""Who guards a piece of data, and what several guardians add up to."""

from datetime import timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from helmhold.holds.agreements import who_may
from helmhold.model.names import PROTECT
from helmhold.model.policy import Mode, Protect, Protection, parse_policy
from helmhold.model.quorum import Quorum, beyond, combined
from helmhold.model.stakes import Tie
from helmhold.releases.shares import OWNING_TIES, Guardian, Share, is_guarded_by_label, merge, of_removal
from tests.support.builders import release
from tests.support.table import situations

NONE, HOUR, WEEK = timedelta(), timedelta(hours=1), timedelta(days=7)
DBA, TWO = Quorum(approvers=("dba",)), Quorum(approvals=2)
seeded = settings(max_examples=100, derandomize=True, deadline=None, database=None)

quorums = st.builds(Quorum, approvals=st.integers(1, 3), namespace=st.sampled_from("ab"))
protections = st.builds(
    Protection,
    protect=st.sampled_from(Protect),
    mode=st.sampled_from(Mode),
    source=st.sampled_from(["policy rule 1", "policy rule 2"]),
    keep_volumes_for=st.sampled_from([NONE, HOUR, WEEK]),
    page_after=st.sampled_from([NONE, HOUR]),
    snapshot_volumes=st.sampled_from(["never", "risky", "upgrades"]),
    quorums=st.lists(quorums, max_size=2).map(tuple),
)


def guardians(ties=(None, *Tie), stand_in=None):
    return st.builds(
        Guardian,
        protections,
        release=st.sampled_from("abc").map(release),
        tie=st.sampled_from(ties),
        is_stand_in=st.booleans() if stand_in is None else st.just(stand_in),
        is_leaving=st.booleans(),
        approval=st.sampled_from([None, "hold-1"]),
        is_fresh_leftover=st.booleans(),
        is_guess=st.booleans(),
    )


def outcome(found):
    share = Share(found)
    return merge(each.protection for each in share.asking), merge(each.protection for each in share.keeping)


def assert_no_weaker(after, before):
    strictness = [Protect.NEVER, Protect.UNDO, Protect.DEFAULT, Protect.ALWAYS].index
    assert strictness(after.protect) >= strictness(before.protect)
    assert after.is_enforced >= before.is_enforced
    assert after.keep_volumes_for >= before.keep_volumes_for
    assert all(quorum in after.quorums for quorum in before.quorums)


@seeded
@given(st.lists(guardians(), max_size=4), st.data())
def test_renaming_and_reordering_change_nothing(found, data):
    names = data.draw(st.permutations("wxyz"))
    renamed = [Guardian(**vars(each) | {"release": release(name)}) for each, name in zip(found, names, strict=False)]
    assert outcome(data.draw(st.permutations(renamed))) == outcome(found)


@seeded
@given(st.lists(protections, max_size=4), st.lists(protections, max_size=4))
def test_merging_in_stages_gives_the_same_and_never_weakens(some, more):
    whole = merge([*some, *more])
    assert_no_weaker(whole, merge(some))
    if some and more:
        assert merge([merge(some), merge(more)]) == whole


@seeded
@given(st.lists(guardians(), max_size=4), guardians(ties=[None, Tie.MOUNTED, Tie.LEFT]))
def test_a_further_label_mount_or_rejected_hold_never_weakens(found, further):
    for after, before in zip(outcome([*found, further]), outcome(found), strict=True):
        assert_no_weaker(after, before)


@seeded
@given(st.lists(guardians(stand_in=False), max_size=4), guardians(ties=OWNING_TIES, stand_in=False))
def test_a_further_owner_replaces_nothing_but_stand_ins(found, further):
    for after, before in zip(outcome([*found, further]), outcome(found), strict=True):
        assert_no_weaker(after, before)


@situations(
    "given_, expected",
    {
        "the longest keep": ([{"keep_volumes_for": HOUR}, {"keep_volumes_for": WEEK}], {"keep_volumes_for": WEEK}),
        "the stricter protect, with the other's keep": (
            [{"protect": "always", "keep_volumes_for": NONE}, {"protect": "undo", "keep_volumes_for": WEEK}],
            {"protect": "always", "keep_volumes_for": WEEK},
        ),
        "enforce over observe": ([{"protect": "always", "mode": "observe"}, {}], {"protect": "always"}),
        "never adds nothing": (
            [{"protect": "never", "keep_volumes_for": WEEK}, {"mode": "observe", "keep_volumes_for": HOUR}],
            {"mode": "observe", "keep_volumes_for": HOUR},
        ),
        "the first page": ([{"page_after": WEEK}, {"page_after": HOUR}], {"page_after": HOUR}),
        "never pages for nobody": ([{"protect": "never", "page_after": NONE}, {}], {}),
        "every quorum": ([{"quorums": [DBA]}, {"quorums": [TWO]}], {"quorums": combined([DBA, TWO])}),
    },
)
def test_protections_merge_field_by_field(given_, expected):
    assert merge(Protection(**each) for each in given_) == Protection(**expected)


def test_a_removal_promises_only_the_keep_of_the_volume_that_goes_first():
    short, long = Protection(keep_volumes_for=HOUR), Protection(keep_volumes_for=WEEK)
    assert of_removal([short, long], [[short, long]]).keep_volumes_for == WEEK
    assert of_removal([short, long], [[short], [long]]).keep_volumes_for == HOUR
    assert of_removal([long], [[Protection(protect="never")], [long]]).keep_volumes_for == WEEK


def by(name, tie, **fields):
    return Guardian(Protection(), release(name), tie, **fields)


@situations(
    "found, asking, keeping",
    {
        "the strongest tie first": ([by("a", Tie.MOUNTED), by("z", Tie.LISTED)], "za", "za"),
        "then the one that is being removed": (
            [by("a", Tie.MOUNTED), by("z", Tie.MOUNTED, is_leaving=True, approval="hold-1")],
            "a",
            "za",
        ),
        "an uninstall that needed no approval": ([by("a", Tie.LISTED, is_leaving=True)], "", "a"),
        "what a failed install just made": ([by("a", Tie.LISTED, is_fresh_leftover=True)], "a", "a"),
        "a Hold beside a mount": ([by("a", Tie.LEFT, is_stand_in=True), by("z", Tie.MOUNTED)], "za", "za"),
        "a Hold beside a guess": ([by("a", Tie.LEFT, is_stand_in=True), by("z", Tie.OWNED, is_guess=True)], "za", "za"),
        "a Hold after an adoption": ([by("a", Tie.LEFT, is_stand_in=True), by("z", Tie.LISTED)], "z", "z"),
        "a Hold speaks for the release that is leaving": (
            [by("h", Tie.LEFT, is_stand_in=True), by("z", Tie.LISTED, is_leaving=True, approval="hold-1")],
            "h",
            "z",
        ),
    },
)
def test_who_has_a_say(found, asking, keeping):
    assert "".join(each.release.name for each in Share(found).asking) == asking
    assert "".join(each.release.name for each in Share(found).keeping) == keeping


def test_equal_quorums_are_each_looked_up_again_and_said_once():
    stored = combined([Quorum(approvals=2, namespace="a")], [Quorum(approvals=2, namespace="z")])
    for tightened in "az":
        policy = parse_policy(f"rules: [{{namespaces: [{tightened}], approvals: 3}}]".encode(), "policy.yaml")
        assert [each.approvals for each in merge(policy.looked_up_again("prod", stored)).quorums] == [3]
    assert who_may(stored) == "2 different people"
    assert beyond(stored[:1], [*stored, DBA]) == (DBA,)


@situations(
    "claim, namespace, expected",
    {
        "the claim's own": ("always", "never", True),
        "its namespace's": (None, "always", True),
        "a claim that opts out": ("never", "always", False),
        "a misspelt label on the claim": ("nevr", "always", True),
        "undo guards no claim by itself": ("undo", None, False),
    },
)
def test_which_labels_guard_a_claim_of_no_release(claim, namespace, expected):
    assert is_guarded_by_label({PROTECT: claim}, {PROTECT: namespace}) == expected
