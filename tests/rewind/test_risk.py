"""Which upgrades get a rewind point, with no cluster."""

import itertools
from datetime import timedelta

import pytest
import yaml

from helmhold.model.errors import BadInput
from helmhold.model.history import history_in
from helmhold.model.patches import merged
from helmhold.model.policy import Protection, parse_policy
from helmhold.model.record import Status, decode_record, with_status
from helmhold.releases.shares import merge
from helmhold.rewind.risk import is_retry, why_risky, why_unwanted
from tests.support import builders, objects
from tests.support.table import situations

MOUNT = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}


def with_pod(workload, **spec):
    return merged(workload, {"spec": {"template": {"spec": spec}}})


def database(image="db:1", replicas=1, **spec):
    return with_pod(objects.deployment("db", replicas, image), **MOUNT, **spec)


def store(image):
    return with_pod(objects.stateful_set(), containers=[{"name": "main", "image": image}])


def release(*manifests, chart="postgres", version="1", text=None):
    metadata = {"name": chart, "version": version}
    return decode_record(builders.record(manifest=text or yaml.dump_all(manifests), chart={"metadata": metadata}))


def folded(image):
    return release(text=yaml.dump(database("IMAGE")).replace("IMAGE", f">-\n          {image}"))


def starting_with(image):
    return release(database(initContainers=[{"name": "migrate", "image": image}]))


@situations(
    ("old", "new", "why"),
    {
        "nothing changes": (release(database()), release(database()), None),
        "the chart's version": (release(database()), release(database(), version="2"), "version"),
        "another chart": (release(database()), release(database(), chart="mysql"), "version"),
        "the image on a claim": (release(database()), release(database("db:2")), "image"),
        "the image on a claim template": (release(store("a:1")), release(store("a:2")), "image"),
        "an init container's image": (starting_with("a:1"), starting_with("a:2"), "image"),
        "an image on the next line": (folded("a:1"), folded("a:2"), "image"),
        "only how the image is written": (folded("db:1"), release(database()), None),
        "a new workload on the data": (release(store("a:1")), release(store("a:1"), database()), "image"),
        "a stateless image": (
            release(database(), objects.deployment()),
            release(database(), objects.deployment(image="web:2")),
            None,
        ),
        "replicas": (release(database()), release(database(replicas=2)), None),
        "a pull secret": (release(database()), release(database(imagePullSecrets=[{"name": "x"}])), None),
        "the order of the documents": (release(database(), store("a")), release(store("a"), database()), None),
    },
)
def test_what_is_risky(old, new, why):
    found = why_risky(old, new)
    assert why in found if why else found is None


DESCRIPTIONS = {"rollback": "Rollback to 1", "badrollback": 'Rollback "db" failed: x', "rewind": "Rewound by helmhold"}
MINUTE, HOURS, WEEK = timedelta(minutes=1), timedelta(hours=5), timedelta(days=7)


def revision(number, text):
    """As VERSION:STATUS or VERSION:STATUS:HOW."""
    version, status, *how = text.split(":")
    made = builders.record(number, chart={"metadata": {"name": "postgres", "version": version}})
    return with_status(made, Status(status), DESCRIPTIONS[how[0]] if how else "Upgrade complete")


@situations(
    ("revisions", "version", "later", "expected"),
    {
        "the first attempt": ("1:deployed", "2", MINUTE, False),
        "after a failure": ("1:deployed 2:failed", "2", MINUTE, True),
        "after many": ("1:deployed 2:failed 2:failed 2:failed", "2", HOURS, True),
        "another version after a failure": ("1:deployed 2:failed", "3", MINUTE, False),
        "when the first point has expired": ("1:deployed 2:failed", "2", WEEK, False),
        "after a rollback": ("1:superseded 2:failed 1:deployed:rollback", "2", MINUTE, True),
        "after a rollback that failed": ("1:deployed 2:superseded 1:failed:badrollback", "2", MINUTE, True),
        "after two rollbacks": ("1:superseded 2:failed 1:failed:badrollback 1:deployed:rollback", "2", MINUTE, True),
        "Helm was killed, and rolled back": ("1:superseded 2:pending-upgrade 1:deployed:rollback", "2", HOURS, True),
        "its tests failed": ("1:superseded 2:superseded 1:deployed:rollback", "2", MINUTE, True),
        "a person rolled back this morning": ("1:superseded 2:superseded 1:deployed:rollback", "2", HOURS, False),
        "after a rewind, the data is good again": ("1:superseded 2:failed 1:deployed:rewind", "2", MINUTE, False),
        "a retry has succeeded": ("1:superseded 2:failed 2:deployed", "2", MINUTE, False),
        "new values, after bad ones were mended": ("1:superseded 1:failed 1:deployed", "1", MINUTE, False),
        "only rollbacks are left": ("1:deployed:rollback", "2", MINUTE, False),
    },
)
def test_a_retry_takes_no_new_point(revisions, version, later, expected):
    records = [revision(number, text) for number, text in enumerate(revisions.split(), 1)]
    history = history_in(records)

    def read(head):
        return decode_record(records[head.revision - 1])

    now = history.newest.created + later
    assert is_retry(history, bare(version), read, now, timedelta(days=3)) == expected


def bare(version):
    return decode_record(revision(9, f"{version}:pending-upgrade"))


@situations(
    ("policy", "setting", "why_none"),
    {
        "the default": ("{}", "risky", None),
        "the file's": ("{snapshotVolumes: upgrades}", "upgrades", None),
        "never": ("{snapshotVolumes: never}", "never", "snapshotVolumes: never"),
        "a rule's": ("{snapshotVolumes: never, rules: [{namespaces: [shop], snapshotVolumes: risky}]}", "risky", None),
        "a rule that has none": ("{snapshotVolumes: upgrades, rules: [{namespaces: [shop]}]}", "upgrades", None),
        "another rule's": ("{rules: [{namespaces: [other], snapshotVolumes: never}]}", "risky", None),
        "nothing is kept": ("{keepVolumesFor: 0s}", "risky", "keepVolumesFor: 0s"),
        "observe mode": ("{mode: observe}", "risky", "observe mode"),
        "no protection": ("{rules: [{namespaces: [shop], protect: never}]}", "risky", "protect: never"),
    },
)
def test_the_policy_says_whether_to_take_snapshots(policy, setting, why_none):
    (protection,) = parse_policy(policy.encode(), "p").protections("prod", "shop", [])
    assert protection.snapshot_volumes == setting
    assert why_none in why_unwanted(protection) if why_none else why_unwanted(protection) is None


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ("{}", False),
        ("{snapshotVolumes: upgrades}", True),
        ("{rules: [{namespaces: [a], snapshotVolumes: upgrades}]}", True),
    ],
)
def test_an_ordinary_upgrade_is_looked_at_only_if_some_release_wants_that(policy, expected):
    assert parse_policy(policy.encode(), "p").snapshots_every_upgrade == expected


@pytest.mark.parametrize("value", ["always", "false", "''", "[risky]"])
def test_any_other_setting_is_an_error(value):
    with pytest.raises(BadInput, match="snapshotVolumes"):
        parse_policy(f"snapshotVolumes: {value}".encode(), "p")


def test_whichever_guardian_wants_the_most_snapshots_gets_them():
    order = ["never", "risky", "upgrades"]
    for settings in itertools.product(order, repeat=3):
        found = merge(Protection(snapshot_volumes=each) for each in settings)
        assert found.snapshot_volumes == max(settings, key=order.index)
    unguarding = Protection(protect="never", snapshot_volumes="upgrades")
    assert merge([unguarding, Protection()]).snapshot_volumes == "risky"
