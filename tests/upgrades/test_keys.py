"""Which changed values are keys that a chart has drawn anew."""

import base64
import hashlib
import json
import random
import string
import uuid

import pytest

from helmhold.model.keys import ObjectKey
from helmhold.model.stakes import DataObject, Stakes
from helmhold.upgrades.origins import Origins
from helmhold.upgrades.secrets import drawn_keys
from tests.support import objects
from tests.support.table import situations
from tests.upgrades.support import change

OLD, NEW, CHOSEN = "hT7wQ2mZx9LpR4vB", "Jd3Kf8sYn1WcE6uA", "Vx5&Gb0 rN8/qM2zKe"


def b64(text):
    return base64.b64encode(text.encode()).decode()


def origins(config=None, defaults=None, template="{{ randAlphaNum 16 }}", **more):
    chart = {"values": defaults, "templates": [{"data": b64(template)}]} | more
    return Origins({"name": "orders", "namespace": "shop", "config": config, "chart": chart})


def pem(kind, text):
    return f"-----BEGIN {kind}-----\n{text * 4}\n-----END {kind}-----\n"


def login(password):
    return json.dumps({"auths": {"example.com": {"auth": b64(f"robot:{password}")}}})


DRAWS, GIVEN = origins(), origins({"auth": [{"password": CHOSEN}], "pin": 123456, "user": "Robot7", "key": NEW})
SUBCHART = origins(template="", metadata={"dependencies": [{"name": "postgresql"}]})


@situations(
    ("old", "new", "known", "expected"),
    {
        "drawn again": (OLD, NEW, DRAWS, True),
        "drawn by a subchart": (OLD, NEW, SUBCHART, True),
        "drawn by a library": (OLD, NEW, origins(template='{{ include "common.secrets.manage" . }}'), True),
        "drawn in the place of a default": ("changeme", NEW, DRAWS, True),
        "encoded twice": (b64(OLD), b64(NEW), DRAWS, True),
        "in a URL": (f"postgres://app:{OLD}@db/app", f"postgres://app:{NEW}@db/app", DRAWS, True),
        "in a file": (f"port: 1\nkey: {OLD}\n", f"port: 22\nkey: {NEW}\n", DRAWS, True),
        "beside a chosen value": (f"a: x\nb: {NEW}", f"a: {CHOSEN}\nb: {OLD}", GIVEN, True),
        "a signing key": (pem("RSA PRIVATE KEY", OLD), pem("RSA PRIVATE KEY", NEW), DRAWS, True),
        "in the user's values": (OLD, CHOSEN, GIVEN, False),
        "a number in them": ("654321", "123456", GIVEN, False),
        "in the chart's values": (OLD, NEW, origins(defaults={"token": NEW}), False),
        "in a template": (OLD, NEW, origins(template=f"{NEW} {{{{ uuidv4 }}}}"), False),
        "encoded in a template": (OLD, NEW, origins(template=f"a: {b64(NEW)} {{{{ uuidv4 }}}}"), False),
        "in a chart's file": (OLD, NEW, origins(files=[{"data": b64(NEW)}]), False),
        "given in base64": (OLD, NEW, origins({"key": b64(NEW)}), False),
        "encoded by the chart": (b64(OLD), b64(CHOSEN), GIVEN, False),
        "in upper case": (OLD, NEW.upper(), GIVEN, False),
        "cut short": (OLD[:12], NEW[:12], GIVEN, False),
        "joined": (f"Robot7{OLD}", f"Robot7{NEW}", GIVEN, False),
        "hashed": ("0" * 64, hashlib.sha256(CHOSEN.encode()).hexdigest(), GIVEN, False),
        "salted": (f"admin:$2a$10${(OLD * 4)[:53]}", f"admin:$2a$10${(NEW * 4)[:53]}", DRAWS, False),
        "quoted in a URL": (f"pg://a:{OLD}@db", "pg://a:Vx5%26Gb0%20rN8%2FqM2zKe@db", GIVEN, False),
        "escaped in JSON": (f'{{"a":"{OLD}"}}', r'{"a":"Vx5\u0026Gb0 rN8/qM2zKe"}', GIVEN, False),
        "a registry's login": (login(OLD), login(CHOSEN), GIVEN, False),
        "derived by a chart that draws nothing": (OLD, NEW, origins(template="{{ derivePassword }}"), False),
        "a certificate": (pem("CERTIFICATE", OLD), pem("CERTIFICATE", NEW), DRAWS, False),
        "a subchart's new settings": (f"key: {OLD}\ntimeout: 1", f"key: {OLD}\nmaxIdleConnections: 2", SUBCHART, False),
        "a subchart's new host": (f"pg://a:{OLD}@postgres", f"pg://a:{OLD}@postgresql16-primary", SUBCHART, False),
        "a file gains a key": (f"a: {OLD}", f"a: {OLD}\nb: {NEW}", DRAWS, False),
    },
)
def test_origin(old, new, known, expected):
    assert known.drew(old, new) is expected


def text_of(alphabet, length):
    return lambda dice: "".join(dice.choices(alphabet, k=length))


@situations(
    ("draw",),
    {
        "randAlphaNum 10": (text_of(string.ascii_letters + string.digits, 10),),
        "randAlphaNum 128": (text_of(string.ascii_letters + string.digits, 128),),
        "randAlpha 8, in lower case": (text_of(string.ascii_lowercase, 8),),
        "randNumeric 6": (text_of(string.digits, 6),),
        "randAscii 32": (text_of([chr(code) for code in range(32, 127)], 32),),
        "uuidv4": (lambda dice: str(uuid.UUID(int=dice.getrandbits(128))),),
        "randBytes 32": (lambda dice: base64.b64encode(dice.randbytes(32)).decode(),),
        "raw bytes": (lambda dice: dice.randbytes(32).decode(errors="surrogateescape"),),
    },
)
def test_every_draw_is_recognised(draw):
    dice = random.Random(1)
    assert sum(not GIVEN.drew(draw(dice), draw(dice)) for _ in range(2000)) == 0


@pytest.mark.parametrize("length", [10, 32])
def test_every_draw_inside_a_file_is_recognised(length):
    dice, draw = random.Random(1), text_of(string.ascii_letters + string.digits, length)
    text = "[database]\nhost = orders-postgresql.shop.svc.cluster.local\nsslmode = disable\npassword = {}\n"
    assert all(GIVEN.drew(text.format(draw(dice)), text.format(draw(dice))) for _ in range(2000))


def secret(value, name="keys", **more):
    return objects.obj("v1", "Secret", name, data={key: b64(each) for key, each in ({"key": value} | more).items()})


def user(kind="apps/v1 Deployment", volumes=(), **container):
    pod = {"containers": [{"name": "app"} | container], "volumes": list(volumes)}
    return objects.obj(*kind.split(), "app", spec={"template": {"spec": pod}})


def by_entry(name="keys", entry="key"):
    return user(env=[{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": name, "key": entry}}}])


def inline(name, value):
    return [user(env=[{"name": name, "value": value}])]


def settings(text):
    return [
        objects.obj("v1", "ConfigMap", "app", data={"app.ini": text}),
        user(volumes=[{"configMap": {"name": "app"}}]),
    ]


def redrawn(*users):
    return [secret(OLD), *users], [secret(NEW), *users]


def certificate(value):
    return [secret(pem("RSA PRIVATE KEY", value), crt=pem("CERTIFICATE", value)), WHOLE]


WHOLE = user(envFrom=[{"secretRef": {"name": "keys"}}])


@situations(
    ("old", "new", "live", "expected"),
    {
        "one variable": (*redrawn(by_entry()), None, ["keys key"]),
        "every variable": (*redrawn(WHOLE), None, ["keys key"]),
        "a file": (*redrawn(user(volumes=[{"secret": {"secretName": "keys"}}])), None, ["keys key"]),
        "projected": (
            *redrawn(user(volumes=[{"projected": {"sources": [{"secret": {"name": "keys"}}]}}])),
            None,
            ["keys key"],
        ),
        "an operator's": (*redrawn(objects.obj("a.io/v1", "Db", "db", spec={"auth": "keys"})), None, ["keys key"]),
        "a renamed Secret": ([secret(OLD), by_entry()], [secret(NEW, "new"), by_entry("new")], None, ["keys key"]),
        "a renamed entry": (
            [secret(OLD), by_entry()],
            [objects.obj("v1", "Secret", "keys", stringData={"new": NEW}), by_entry(entry="new")],
            None,
            ["keys key"],
        ),
        "instead of an existing Secret": (
            [by_entry("mine")],
            [secret(NEW), by_entry()],
            [secret(OLD, "mine")],
            ["mine key"],
        ),
        "in the Pod template": (inline("SECRET_KEY", OLD), inline("SECRET_KEY", NEW), None, ["app SECRET_KEY"]),
        "in a ConfigMap": (settings(f"secret_key = {OLD}"), settings(f"secret_key = {NEW}"), None, ["app app.ini"]),
        "looked up": ([secret(OLD), WHOLE], [secret(OLD), WHOLE], None, []),
        "rotated by hand, and looked up": (*redrawn(WHOLE), [secret(NEW)], []),
        "the Secret is already gone": (*redrawn(WHOLE), [], []),
        "nothing uses it": (*redrawn(user()), None, []),
        "only another entry is used": (*redrawn(by_entry(entry="other")), None, []),
        "only a Job uses it": (*redrawn(WHOLE | {"apiVersion": "batch/v1", "kind": "Job"}), None, []),
        "a new entry": ([secret(OLD), WHOLE], [secret(OLD, more=NEW), WHOLE], None, []),
        "a new Secret": ([user()], [secret(NEW), WHOLE], None, []),
        "an empty entry is filled": ([secret(""), WHOLE], [secret(NEW), WHOLE], None, []),
        "a certificate and its key": (certificate(OLD), certificate(NEW), None, []),
        "a variable that restarts the Pods": (inline("ROLLME", OLD), inline("ROLLME", NEW), None, []),
        "a checksum": (inline("SECRET_CHECKSUM", OLD), inline("SECRET_CHECKSUM", NEW), None, []),
        "an id in a ConfigMap": (settings(f"build = {OLD}"), settings(f"build = {NEW}"), None, []),
    },
)
def test_drawn_keys(old, new, live, expected):
    running = {ObjectKey.of(objects.within("shop", each)): each for each in (old if live is None else live)}
    found = drawn_keys(change(old, new), {}, running.get, lambda: DRAWS)
    assert [f"{each.holder.name} {each.entry}" for each in found] == expected


def test_an_approval_covers_only_the_keys_that_it_showed():
    def stakes(*changes):
        key = ObjectKey.of(secret(OLD))
        return Stakes(data=(DataObject(key=key, fate="cut-off", tie="listed", lost="key", changes=changes),))

    assert stakes("a", "b").covers(stakes("a"))
    assert not stakes("a").covers(stakes("a", "b"))
    assert stakes("a").keys != stakes("a", "b").keys
