"""Which values of the new release's Secrets are corrected. The release `db` becomes `orders`. No cluster is used."""

from base64 import b64decode
from types import SimpleNamespace

from helmhold.migrate.passwords import OldValues, RenderedSecrets
from helmhold.migrate.stash import stashing
from helmhold.model.keys import SECRET, ObjectKey
from helmhold.model.manifest import Manifest
from helmhold.model.migration import MigrationPlan, Phase, SecretMove
from tests.migrate.test_phases import migrating
from tests.support.live import secret
from tests.support.table import situations

OLD, NEW = "old-password", "new-password"
BEFORE = {"auth": {"password": OLD}, "app": {"url": f"{OLD}@db:5432"}}
DRAWN = {"auth": {"password": NEW}, "app": {"url": f"{NEW}@orders:5432"}}
RIGHT = {"auth": {"password": OLD}, "app": {"url": f"{OLD}@orders:5432"}}


def key(name):
    return ObjectKey.at(SECRET, name, "shop")


def values(secrets):
    return {key(name): secret(name, **data)["data"] for name, data in secrets.items()}


@situations(
    ("before", "rendered", "written", "expected"),
    {
        "the chart looked the password up": (BEFORE, RIGHT, RIGHT, {}),
        "it drew a new one": (BEFORE, DRAWN, DRAWN, RIGHT),
        "one of the two Secrets is right already": (
            BEFORE,
            DRAWN,
            RIGHT | {"app": DRAWN["app"]},
            {"app": RIGHT["app"]},
        ),
        "the gate sees one Secret alone": (BEFORE, DRAWN, {"app": DRAWN["app"]}, {"app": RIGHT["app"]}),
        "both are right by now": (BEFORE, DRAWN, RIGHT, {}),
        "a hook drew it, and the manifest does not have it": (BEFORE, {}, DRAWN, RIGHT),
        "a Secret that is new has it too": (BEFORE, DRAWN, {"exporter": {"pass": NEW}}, {"exporter": {"pass": OLD}}),
        "a short value is not looked for in others": (
            {"auth": {"tls": "no"}},
            {},
            {"auth": {"tls": "yes", "debug": "yes"}},
            {"auth": {"tls": "no"}},
        ),
        "both passwords have a release's name in them by chance": (
            {"auth": {"password": "x1dbQ7zzz"}},
            {},
            {"auth": {"password": "Kordersx9"}},
            {"auth": {"password": "x1dbQ7zzz"}},
        ),
        "an old value is what another key was given": (
            {"auth": {"password": OLD, "previous": NEW}},
            {},
            {"auth": {"password": NEW, "previous": NEW}},
            {"auth": {"password": OLD}},
        ),
    },
)
def test_corrections(before, rendered, written, expected):
    plan = MigrationPlan(in_place=False, secrets=[SecretMove(old=key(name), new=key(name)) for name in before])
    entries = (stashing(number, secret(name, **data)) for number, (name, data) in enumerate(before.items()))
    stash = {"data": {name: text for entry in entries for name, text in entry.items()}}
    old = OldValues(migrating(Phase.INSTALLING, plan=plan), stash, RenderedSecrets("db", values(rendered)))
    assert old.corrections(values(written)) == values(expected)


def test_a_manifests_secret_is_read_as_the_api_server_would_store_it():
    text = """
apiVersion: v1
kind: Secret
metadata: {name: auth}
data: {user: ZGI=, password: eA==, empty: null, broken: a}
stringData: {password: sesame, port: 5432}
"""
    found = RenderedSecrets.of(SimpleNamespace(chart="db", namespace="shop", manifest=Manifest(text, "shop")))
    stored = {name: b64decode(value) for name, value in found.secrets[key("auth")].items()}
    assert stored == {"user": b"db", "password": b"sesame", "broken": b""}
    assert "c2VzYW1l" not in repr(found)
