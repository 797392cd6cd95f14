"""Which old values `undo` takes, and whose a Secret is."""

import base64
from datetime import UTC, datetime, timedelta

from helmhold.model.base import annotations_of
from helmhold.model.keys import ObjectKey
from helmhold.model.patches import merged
from helmhold.snapshots.old_secret import OldSecret
from helmhold.undo.secret_losses import Period, as_at_the_loss, really_lost, recovery
from helmhold.undo.secret_users import SecretUsers
from tests.support import objects
from tests.support.live import owned, secret
from tests.support.table import situations

START = datetime(2026, 1, 1, tzinfo=UTC)


class Story:
    """Writes to Secrets, an hour apart unless they say otherwise, and what the gate saves of them."""

    def __init__(self, **secrets):
        self.now, self.olds, self.live, self._writes = START, [], {}, 0
        for name, values in secrets.items():
            self.write(name, values)
        self.snapshot, self.snapshot_at, self.loss_at = dict(self.live), self.now, self.now

    def write(self, name, values, during=None, seconds=3600, refused=False):
        """No values at all is a delete."""
        self.now += timedelta(seconds=seconds)
        self._writes += 1
        key = ObjectKey.of(secret(name))
        old, new = self.live.get(key), None
        if values is not None:
            new = secret(name, old["metadata"]["uid"] if old else f"uid-{self._writes}", **values)
            created = old["metadata"]["creationTimestamp"] if old else self.now.isoformat()
            new = merged(new, {"metadata": {"resourceVersion": str(self._writes), "creationTimestamp": created}})
        if old and (saved := OldSecret.before(old, new, "ann", self.now)).lost:
            self.olds.append(saved.model_copy(update={"during": during}))
        if not refused:
            self.live = {each: obj for each, obj in (self.live | {key: new}).items() if obj}
        return self

    def rotate(self, name):
        for number in range(5):
            self.write(name, {"k": f"round {number}"}, seconds=61)
        return self

    def lose_volume(self):
        self.loss_at = self.now = self.now + timedelta(hours=1)
        return self

    def recovery(self, since=START):
        return recovery(really_lost(self.olds, self.live), self.live, since)


def plain(secrets):
    return {
        each["metadata"]["name"]: {name: base64.b64decode(value).decode() for name, value in each["data"].items()}
        for each in secrets
    }


def two():
    return Story(a={"k": "a0"}, b={"k": "b0"})


A, B = {"a": {"k": "a0"}}, {"b": {"k": "b0"}}


@situations(
    ("story", "back"),
    {
        "a key was added": (two().write("a", {"k": "a0", "more": "x"}), {}),
        "deleted": (two().write("a", None), A),
        "a key was dropped": (two().write("a", {}), A),
        "a key was blanked": (two().write("a", {"k": ""}), A),
        "overwritten": (two().write("a", {"k": "a1"}), A),
        "overwritten twice": (two().write("a", {"k": "a1"}).write("a", {"k": "a2"}), {"a": {"k": "a1"}}),
        "made again with another value": (two().write("a", None).write("a", {"k": "a1"}), A),
        "made again with the same value": (two().write("a", None).write("a", {"k": "a0"}), {}),
        "dropped, and the application drew another": (two().write("a", {}).write("a", {"k": "a1"}), A),
        "a key was dropped, and then all deleted": (
            Story(a={"k": "1", "l": "2"}).write("a", {"k": "1"}).write("a", None),
            {"a": {"k": "1", "l": "2"}},
        ),
        "a refused delete hides nothing": (two().write("a", {"k": "a1"}).write("b", None, refused=True), A),
        "a refused update hides nothing": (two().write("a", {"k": "a1"}).write("b", {}, refused=True), A),
        "a rotation before a delete stays": (two().write("b", {"k": "b1"}).write("a", None, seconds=1), A),
        "a rotation after a delete stays": (two().write("a", None).write("b", {"k": "b1"}, seconds=1), A),
        "a rotation before a mistake stays": (two().write("b", {"k": "b1"}).write("a", {"k": "a1"}), A),
        "a rotation just before an upgrade stays": (
            two().write("b", {"k": "b1"}).write("a", {"k": "a1"}, "r2", seconds=1),
            A,
        ),
        "a Secret that keeps rotating hides no mistake": (two().write("a", {"k": "a1"}).rotate("b"), A),
        "a Secret that keeps rotating, alone": (two().rotate("b"), {"b": {"k": "round 3"}}),
        "one command overwrites two": (two().write("a", {"k": "a1"}).write("b", {"k": "b1"}, seconds=1), A | B),
        "one slow upgrade drops and overwrites": (two().write("a", {}, "r2").write("b", {"k": "b1"}, "r2"), A | B),
        "two deletes, far apart": (two().write("a", None).write("b", None), A | B),
    },
)
def test_the_values_that_go_back(story, back):
    assert plain(story.recovery().secrets) == back


def test_beside_another_loss_only_what_is_missing_goes_back():
    found = two().write("a", {}, "r2").write("b", {"k": "b1"}, "r2").recovery(since=None)
    assert (plain(found.secrets), [old.key.name for old in found.passed_over]) == (A, ["b"])


def test_an_undo_that_is_run_again_leaves_the_rotation_that_it_passed_over():
    story = two().write("a", None).write("b", {"k": "b1"})
    (back,) = story.recovery().secrets
    story.write("a", {"k": "a0"}).live[ObjectKey.of(back)]["metadata"]["annotations"] = annotations_of(back)
    assert story.recovery().secrets == []
    assert plain(story.write("b", {"k": "b2"}).recovery().secrets) == {"b": {"k": "b1"}}


def test_a_hook_that_helm_cleans_up_is_no_loss():
    hook = merged(secret(k="v"), {"metadata": {"annotations": {"helm.sh/hook-delete-policy": "hook-succeeded"}}})
    assert really_lost([OldSecret.before(hook, None, "ann", START)], {}) == []


def rotated():
    return two().write("a", {"k": "a1"})


@situations(
    ("story", "value"),
    {
        "rotated, then uninstalled": (rotated().write("a", None, "r1"), "a1"),
        "rotated by a delete, then uninstalled": (
            two().write("a", None).write("a", {"k": "a1"}).write("a", None, "r1"),
            "a1",
        ),
        "uninstalled, then reinstalled": (rotated().write("a", None, "r1").write("a", {"k": "new"}), "a1"),
        "rotated, and it outlived the loss": (rotated().lose_volume(), "a1"),
        "rotated by a delete, and it outlived the loss": (
            two().write("a", None).write("a", {"k": "a1"}).lose_volume(),
            "a1",
        ),
        "rotated by a delete, and it outlived an uninstall": (
            two().write("a", None).write("a", {"k": "a1"}).write("b", None, "r1"),
            "a1",
        ),
        "deleted with the volume, and made anew": (two().write("a", None).lose_volume().write("a", {"k": "new"}), "a0"),
        "rotated, and overwritten by the reinstall": (rotated().lose_volume().write("a", {"k": "new"}, "r1"), "a1"),
        "overwritten by the upgrade that lost the volume": (two().write("a", {"k": "new"}, "r2").lose_volume(), "a0"),
        "rotated after it had been brought back": (
            two().write("a", None, "r1").write("a", {"k": "a0"}).write("a", {"k": "a1"}),
            "a1",
        ),
    },
)
def test_a_secret_as_it_was_when_its_release_or_volume_was_lost(story, value):
    found = as_at_the_loss(story.snapshot, story.olds, story.live, Period(story.snapshot_at, story.loss_at))
    assert plain(found)["a"] == {"k": value}


def with_spec(kind="Deployment", **spec):
    return objects.obj("apps/v1", kind, "web", spec=spec)


OWNER = {"metadata": {"ownerReferences": [{"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}]}}
OPERATORS = merged(objects.within("shop", with_spec("StatefulSet", secretRef={"name": "password"})), OWNER)


@situations(
    ("listed", "workloads", "found", "is_its_own"),
    {
        "in the manifest": (objects.password(), [], secret(), True),
        "dropped from the manifest": (with_spec(), [], owned(secret(), "db"), True),
        "another release's": (with_spec(), [], owned(secret(), "other"), False),
        "env": (with_spec(env=[{"valueFrom": {"secretKeyRef": {"name": "password"}}}]), [], secret(), True),
        "a volume": (with_spec(volumes=[{"secret": {"secretName": "password"}}]), [], secret(), True),
        "projected": (with_spec(sources=[{"secret": {"name": "password"}}]), [], secret(), True),
        "for pulling images": (with_spec(imagePullSecrets=[{"name": "password"}]), [], secret(), True),
        "a resource's own field": (with_spec(auth={"existingSecret": "password"}), [], secret(), True),
        "only a key of that name": (with_spec(secretKeyRef={"name": "x", "key": "password"}), [], secret(), False),
        "a ConfigMap of that name": (with_spec(configMapRef={"name": "password"}), [], secret(), False),
        "made by an operator": (with_spec(), [], merged(secret(), OWNER), True),
        "used by an operator's workload": (with_spec(), [OPERATORS], secret(), True),
        "used by a stranger's workload": (objects.config(), [OPERATORS], secret(), False),
    },
)
def test_whose_secret_it_is(listed, workloads, found, is_its_own):
    assert SecretUsers("db", "shop", [listed], workloads).include(found) is is_its_own
