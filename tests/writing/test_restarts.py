"""Which Pods are restarted when a Secret gets other values, and that a kill changes nothing about it."""

import pytest

from helmhold.model.keys import ObjectKey
from helmhold.model.patches import apply_merge_patch
from helmhold.writing.restarts import comes_back, is_marked, readers_of, restarting_readers, setting_values_for_restart
from helmhold.writing.steps import Await, Change, Remove
from tests.support.live import secret
from tests.support.pods import READS_PASSWORD, pod
from tests.support.table import situations

OLD, NEWER = secret(password="old"), secret(password="new")
OTHER_KEY = {"env": [{"name": "USER", "valueFrom": {"secretKeyRef": {"name": "password", "key": "user"}}}]}


def mounting(**source):
    return pod(spec={"volumes": [{"name": "keys", **source}]})


@situations(
    ("reader", "is_restarted"),
    {
        "a variable": (pod(container=READS_PASSWORD), True),
        "an init container's": (pod(spec={"initContainers": [READS_PASSWORD]}), True),
        "all as variables": (pod(container={"envFrom": [{"secretRef": {"name": "password"}}]}), True),
        "a volume": (mounting(secret={"secretName": "password"}), True),
        "a projected volume": (mounting(projected={"sources": [{"secret": {"name": "password"}}]}), True),
        "another key": (pod(container=OTHER_KEY), False),
        "another key in a volume": (mounting(secret={"secretName": "password", "items": [{"key": "user"}]}), False),
        "another Secret": (mounting(secret={"secretName": "other"}), False),
        "only to pull its image": (pod(spec={"imagePullSecrets": [{"name": "password"}]}), False),
        "it has ended": (pod(container=READS_PASSWORD, status={"phase": "Failed"}), False),
        "a Job's": (pod(owner=("Job", "backup"), container=READS_PASSWORD), False),
        "nothing would make it again": (pod(owner=None, container=READS_PASSWORD), False),
    },
)
def test_which_pods_are_restarted(reader, is_restarted):
    assert any(map(comes_back, readers_of(ObjectKey.of(OLD), ["password"], [reader]))) == is_restarted


@pytest.mark.parametrize("steps_before_a_kill", [1, 2, 9])
def test_each_reader_is_restarted_once(steps_before_a_kill):
    found, pods = NEWER, {name: pod(name, container=READS_PASSWORD) for name in ("db-0", "db-1")}
    for _ in range(9):
        steps = setting_values_for_restart(found, OLD["data"]) or restarting_readers(found, list(pods.values()))
        for step in steps[:steps_before_a_kill]:
            match step:
                case Change():
                    found = apply_merge_patch(found, step.patch)
                case Remove(_, target):
                    pods[target.name] = pod(target.name, container=READS_PASSWORD, uid=f"{target.uid} again")
                case Await():
                    break
    assert [each["metadata"]["uid"] for each in pods.values()] == ["db-0 again", "db-1 again"]
    assert (found["data"], is_marked(found)) == (OLD["data"], False)
