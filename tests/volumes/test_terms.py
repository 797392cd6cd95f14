"""For how long a volume is kept, and which release it is booked to."""

from dataclasses import replace
from datetime import timedelta

from hypothesis import given
from hypothesis import strategies as st

from helmhold.model.kept import KeptVolume
from helmhold.model.patches import apply_merge_patch
from helmhold.model.policy import Protection
from helmhold.model.stakes import Tie
from helmhold.releases.shares import Guardian, Share
from helmhold.volumes.life import Keeper, keep_patch
from helmhold.volumes.terms import age_of_data, terms_for
from tests.releases.test_shares import guardians, protections, release, seeded, situations
from tests.volumes.test_life import NOW
from tests.volumes.test_places import kept_for

NONE, MINUTE, HOUR, YEAR = timedelta(), timedelta(minutes=1), timedelta(hours=1), timedelta(days=365)
FULL, DEFAULT, NEVER = timedelta(hours=72), Protection(), Protection(protect="never")


def by(tie, protection=DEFAULT, name="db", **fields):
    return Guardian(protection, release(name), tie, **fields)


FAILED_INSTALL = by(Tie.LISTED, is_leaving=True)


@situations(
    "found, by_itself, age, expected, booked",
    {
        **{f"a release's, {tie}": ([by(tie)], DEFAULT, MINUTE, FULL, "db") for tie in Tie},
        "an approved uninstall's": ([by(Tie.LISTED, is_leaving=True, approval="h")], DEFAULT, MINUTE, FULL, "db"),
        "a protected release's, in a namespace that is not": ([by(Tie.LISTED)], NEVER, MINUTE, FULL, "db"),
        "nobody's, and new": ([], DEFAULT, MINUTE, 10 * MINUTE, None),
        "nobody's, and made by a clock that is ahead": ([], DEFAULT, -HOUR, 10 * MINUTE, None),
        "nobody's, and an hour old": ([], DEFAULT, HOUR, HOUR, None),
        "nobody's, and old": ([], DEFAULT, YEAR, FULL, None),
        "nobody's, under a very short keep": ([], Protection(keep_volumes_for=MINUTE), YEAR, MINUTE, None),
        "nobody's, with keeping off": ([], Protection(keep_volumes_for=NONE), YEAR, NONE, None),
        "nobody's, and not protected": ([], NEVER, YEAR, NONE, None),
        "nobody's, and only observed": ([], Protection(mode="observe"), YEAR, NONE, None),
        "a failed install's own": ([FAILED_INSTALL], DEFAULT, MINUTE, 10 * MINUTE, "db"),
        "one that a failed install adopted": ([FAILED_INSTALL], DEFAULT, YEAR, FULL, "db"),
        "a failed upgrade's": ([by(Tie.LISTED, is_fresh_leftover=True)], DEFAULT, HOUR, HOUR, "db"),
        "one that a failed install took from an earlier release": (
            [FAILED_INSTALL, by(Tie.LEFT, name="old", is_stand_in=True)],
            DEFAULT,
            MINUTE,
            FULL,
            "old",
        ),
        "an unprotected release's own": ([by(Tie.LISTED, NEVER)], DEFAULT, YEAR, NONE, "db"),
        "an unprotected release's, as it goes": ([by(Tie.LISTED, NEVER, is_leaving=True)], DEFAULT, YEAR, NONE, "db"),
        "one that an unprotected release only mounts": ([by(Tie.MOUNTED, NEVER)], DEFAULT, YEAR, FULL, None),
        "one that is only named like an unprotected release": (
            [by(Tie.OWNED, NEVER, is_guess=True)],
            DEFAULT,
            HOUR,
            HOUR,
            None,
        ),
    },
)
def test_the_time_and_the_release(found, by_itself, age, expected, booked):
    share = Share(found)
    assert terms_for(share, by_itself, age).duration == expected
    assert (share.booked_to and share.booked_to.release.name) == booked


@seeded
@given(st.lists(guardians(), max_size=3), guardians(), protections, st.sampled_from([NONE, HOUR, YEAR]))
def test_a_guess_never_shortens_the_time(found, further, by_itself, age):
    guessed = Share([*found, replace(further, is_guess=True)])
    assert terms_for(guessed, by_itself, age).duration >= terms_for(Share(found), by_itself, age).duration


def test_the_clean_up_of_a_failed_install_takes_no_kept_volume_from_its_release():
    volume = kept_for("disk", MINUTE)
    for keeper in (Keeper(FULL, "a", release("old"), "hold-1"), Keeper(MINUTE, "b", release("new"), is_leftover=True)):
        claim = KeptVolume.of(volume).claim
        stub = {"apiVersion": "v1", "kind": claim.kind, "metadata": claim.to_json()}
        volume = apply_merge_patch(volume, keep_patch(volume, stub, keeper, NOW))
    kept = KeptVolume.of(volume)
    assert (kept.release.name, kept.hold, kept.seconds, kept.leftover) == ("old", "hold-1", FULL.total_seconds(), None)


@situations(
    "claim, expected",
    {
        "an empty volume": ({}, 10 * MINUTE),
        "a clone": ({"spec": {"dataSource": {"kind": "PersistentVolumeClaim", "name": "data"}}}, FULL),
        "filled by a populator": ({"spec": {"dataSourceRef": {"kind": "Backup", "name": "nightly"}}}, FULL),
        "restored by Velero": ({"metadata": {"labels": {"velero.io/restore-name": "monday"}}}, FULL),
    },
)
def test_a_new_volume_with_older_bytes_gets_the_full_time(claim, expected):
    age = age_of_data({"metadata": {"creationTimestamp": NOW.isoformat()}}, claim, NOW + MINUTE)
    assert terms_for(Share([]), DEFAULT, age).duration == expected
    assert terms_for(Share([]), NEVER, age).duration == NONE
