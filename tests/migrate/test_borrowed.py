"""The data's workload reads a Secret that is not the release's, and `migrate` does not move."""

from helmhold.migrate.borrowed import keys_left_behind, to_compare
from helmhold.model.keys import Kind, ObjectKey
from helmhold.model.migration import Phase
from helmhold.model.patches import merged
from helmhold.releases.ties import Owners
from tests.migrate import test_phases as phases
from tests.migrate.test_plan import outline
from tests.support import disks, objects
from tests.support.live import by_key, live, secret
from tests.support.table import situations

OLD, SAME, OTHER = secret("db", password="old"), secret("orders", password="old"), secret("orders", password="new")


def made_by(name):
    owner = {"apiVersion": "external-secrets.io/v1", "kind": "ExternalSecret", "name": name}
    return merged(OLD, {"metadata": {"ownerReferences": [owner]}})


OPERATED, MAKER = made_by("db"), objects.obj("external-secrets.io/v1", "ExternalSecret", "db")
OURS, THEIRS = (ObjectKey.at(Kind.of(MAKER), name, "shop") for name in ("db", "the-platforms"))


def reading(name, *more, namespace="shop"):
    return outline(disks.stateful_set(secret=name), *more, namespace=namespace)


@situations(
    ("new", "there", "objection"),
    {
        "the same Secret": (reading("db"), [OLD], None),
        "a copy": (reading("orders"), [OLD, SAME], None),
        "another password": (reading("orders"), [OLD, OTHER], "shop/orders without the same password"),
        "no copy": (reading("orders"), [OLD], "without the same password"),
        "a copy in the new namespace": (reading("db", namespace="data"), [OLD, live(OLD, namespace="data")], None),
        "a namesake in the new namespace": (
            reading("db", namespace="data"),
            [OLD, live(secret("db", password="new"), namespace="data")],
            "data/db without the same password",
        ),
        "the chart would make its own": (reading("orders", OTHER), [OLD], "the new one would not"),
        "an optional one that is absent": (reading("orders"), [], None),
        "a certificate": (reading("orders"), [OLD | {"type": "kubernetes.io/tls"}, OTHER], None),
        "an operator has yet to make it": (reading("orders"), [OPERATED], None),
        "an operator has drawn another": (reading("orders"), [OPERATED, OTHER], "without the same password"),
    },
)
def test_the_new_release_reads_the_same_values(new, there, objection):
    found = " ".join(keys_left_behind(reading("db"), new, by_key(*there)))
    assert objection in found if objection else not found
    assert OLD["data"]["password"] not in found


def test_the_releases_own_secret_is_left_to_the_plan():
    assert not list(keys_left_behind(reading("db", OLD), reading("orders", OTHER), by_key(OLD)))


@situations(
    ("name", "there", "first"),
    {
        "its operator made the same": ("orders", [SAME], "verified"),
        "it has made nothing yet": ("orders", [], "await this to change: Secret orders does not have the password"),
        "it has not filled it in": ("orders", [secret("orders")], "await this to change"),
        "it drew another": ("orders", [OTHER], "abandoning: Secret shop/orders does not have the password"),
        "one of the same name is as it was": ("db", [OLD], "verified"),
        "that was drawn again": ("db", [secret("db", password="new")], "abandoning: Secret shop/db does not have"),
    },
)
def test_what_an_operator_makes_during_the_install_is_compared(name, there, first):
    borrowed = to_compare(reading("db", MAKER), reading(name, MAKER), by_key(OPERATED), lambda _: Owners((OURS,)))
    plan = phases.PLAN.model_copy(update={"borrowed": borrowed})
    saving = phases.steps_of(phases.migrating(Phase.PREPARING, plan=plan), OPERATED)[0]
    stash = merged(phases.STASH, saving.patch)
    own = [each for each in phases.MOVED if each is not phases.NEW_SECRET]
    of = phases.migrating(Phase.INSTALLING, plan=plan.model_copy(update={"secrets": ()}))
    (step,) = phases.steps_of(of, *own, *there, stash=stash, **phases.DEPLOYED)
    assert phases.said(step).startswith(first)
    assert OLD["data"]["password"] not in phases.said(step)


@situations(
    ("there", "owners", "is_compared"),
    {
        "the chart's own resource makes it": (OLD, Owners((OURS,)), True),
        "it does so through another object": (OLD, Owners((THEIRS, OURS)), True),
        "its owner cannot be followed": (OLD, Owners((THEIRS,), dead_ends=(THEIRS,)), True),
        "a hook may have made it": (OLD, Owners(), True),
        "something outside the release rotates it": (OLD, Owners((THEIRS,)), False),
        "a registry's token": (OLD | {"type": "kubernetes.io/dockerconfigjson"}, Owners(), False),
    },
)
def test_a_rotation_that_the_move_has_no_part_in_does_not_fail_it(there, owners, is_compared):
    release = reading("db", MAKER)
    assert bool(to_compare(release, release, by_key(there), lambda _: owners)) == is_compared
