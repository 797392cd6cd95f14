"""A duration is either refused by name, or can be added to and taken from today's date."""

from datetime import timedelta

import pytest

from helmhold.model.base import utc_now
from helmhold.model.errors import BadInput
from helmhold.model.policy import parse_policy
from helmhold.model.text import parse_duration, span_of
from helmhold.settings import load_settings

HUGE = ["1000000d", "999999d" * 2000, "999999999999s", "9" * 25 + "h"]


@pytest.mark.parametrize("text", HUGE, ids=lambda text: text[:16])
def test_a_huge_duration_is_refused_wherever_it_is_given(text):
    for give in (
        parse_duration,
        lambda text: parse_policy(f"approvalLasts: {text}".encode(), "policy.yaml"),
        lambda text: load_settings(keep_snapshots_for=text),
    ):
        with pytest.raises(BadInput, match="it can be 999999d at most"):
            give(text)


@pytest.mark.parametrize("span", [parse_duration("999999d"), span_of(2**63)])
def test_the_longest_duration_fits_the_calendar_both_ways(span):
    assert utc_now() - span < utc_now() - timedelta(days=300_000) < utc_now() + span


def test_a_huge_number_of_seconds_is_refused():
    with pytest.raises(BadInput, match="HELMHOLD_TICK_SECONDS"):
        load_settings(tick_seconds=1e30)
