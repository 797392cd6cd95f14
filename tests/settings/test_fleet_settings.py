import base64
import json

import pytest

from helmhold.adapters.bus.cloudevent import encode_event
from helmhold.adapters.bus.topics import TopicNames
from helmhold.model.base import utc_now
from helmhold.model.errors import BadInput
from helmhold.model.events import Event, Tick, Topic
from helmhold.model.policy import Policy, parse_policy
from helmhold.settings.fleet import parse_clusters

NAMES = TopicNames("project", "helmhold")
TICK = encode_event(Event("claimed", Tick(at=utc_now())))


def push(subscription, data=TICK):
    return json.dumps({"subscription": subscription, "message": {"data": base64.b64encode(data).decode()}}).encode()


@pytest.mark.parametrize("cluster", ["prod", "events-notices-1"])
def test_the_subscription_names_the_cluster(cluster):
    assert NAMES.event_from_push(push(NAMES.subscription(Topic.NOTICES, cluster))).cluster == cluster


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (push("projects/project/subscriptions/other-notices-prod"), "not one of helmhold's"),
        (push(NAMES.subscription(Topic.DECISIONS, "prod")), "does not belong"),
        (push(NAMES.subscription(Topic.NOTICES, "prod"), b"[]"), "not a CloudEvent"),
        (TICK, "not a Pub/Sub push"),
    ],
    ids=["foreign subscription", "wrong topic", "not an event", "not wrapped"],
)
def test_what_is_not_ours_is_bad_input(body, cause):
    with pytest.raises(BadInput, match=cause):
        NAMES.event_from_push(body)


@pytest.mark.parametrize(
    ("access", "url"),
    [
        ("gkeEndpoint: gke-1a.europe-west1.gke.goog", "https://gke-1a.europe-west1.gke.goog"),
        (
            "connectGateway: projects/12/locations/us-east1/gkeMemberships/a",
            "https://us-east1-connectgateway.googleapis.com/v1/projects/12/locations/us-east1/gkeMemberships/a",
        ),
        (
            "connectGateway: projects/12/locations/global/memberships/a",
            "https://connectgateway.googleapis.com/v1/projects/12/locations/global/memberships/a",
        ),
        ("kubeconfig: /secrets/a", None),
    ],
)
def test_ways_to_reach_a_cluster(access, url):
    assert parse_clusters(f"a: {{{access}}}")["a"].google_url == url


@pytest.mark.parametrize("text", ["a: {}", "a: {gkeEndpoint: example.com}", "a: {kubeconfg: x}", "[a]", "a: ["])
def test_a_bad_list_of_clusters_names_its_setting(text):
    with pytest.raises(BadInput, match="HELMHOLD_CLUSTERS"):
        parse_clusters(text)


def test_a_policy_survives_its_trip_through_the_cluster():
    policy = Policy(mode="observe", approval_lasts="30d", data_kinds=["a.io/B"], rules=[{"labels": {"a": "b"}}])
    assert parse_policy(json.dumps(policy.to_json()).encode(), "test") == policy
