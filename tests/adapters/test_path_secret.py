"""Which paths the gate answers on, and when they change."""

import logging

import pytest

from helmhold.adapters.kubernetes.errors import api_error
from helmhold.adapters.path_secret import NO_SECRET, Upkeep, accepted_digests, digest_of, upkeep, with_secret
from helmhold.adapters.registration import describe_location
from helmhold.model.names import ACCEPTED_PATHS
from helmhold.wiring.logs import _JsonFormatter, _PlainFormatter

SECRET = "a" * 64
NEW, OLD = f"/gate-key-{SECRET}", "/gate-key-" + "b" * 64
SERVICE = {"namespace": "helmhold", "name": "helmhold"}

# The registered path, the listed ones, whether the webhooks lead to this gate, the path that is asked for, the answer.
SITUATIONS = {
    "the registered path": (NEW, [], True, NEW, True),
    "behind a proxy that adds a prefix": (NEW, [], True, f"/prefix{NEW}", True),
    "no secret": (NEW, [NEW], True, "/", False),
    "a part of the secret": (NEW, [NEW], True, NEW[:-1], False),
    "more than the secret": (NEW, [NEW], True, f"{NEW}\n", False),
    "the digest, which is no secret": (NEW, [NEW], True, f"/gate-key-{digest_of(NEW)}", False),
    "an API server still has the last path": (NEW, [OLD, NEW], True, OLD, True),
    "a retired path": (NEW, [NEW], True, OLD, False),
    "an older replica has registered": ("", [NEW], True, "/", True),
    "a call was under way when it did": ("", [NEW], True, NEW, True),
    "just after the upgrade": (NEW, ["", NEW], True, "/", True),
    "an older helmhold has taken over": ("", [], False, "/", False),
    "a function, just after the upgrade": (NEW, ["", NEW], False, "/", False),
    "a function, on the registered path": (NEW, [], False, NEW, True),
    "a function with a secret that could be guessed": ("/gate-key-1234", [], False, "/gate-key-1234", False),
}


@pytest.mark.parametrize("by_url", [True, False], ids=["url", "service"])
@pytest.mark.parametrize(("registered", "listed", "is_ours", "asked", "accepted"), SITUATIONS.values(), ids=SITUATIONS)
def test_accepted_paths(by_url, registered, listed, is_ours, asked, accepted):
    config = {"url": f"https://gate{registered}"} if by_url else {"service": SERVICE | {"path": registered}}
    metadata = {"annotations": {ACCEPTED_PATHS: " ".join(map(digest_of, listed))}}
    configuration = {"metadata": metadata, "webhooks": [{"clientConfig": config}]}
    assert (digest_of(asked) in accepted_digests(configuration, is_ours)) is accepted


UPKEEP = {
    "fresh": ({"a": 0}, {}, Upkeep()),
    "an hour old": ({"a": 3600}, {}, Upkeep(renew=True)),
    "an older replica has registered": ({NO_SECRET: 0}, {"a": 600}, Upkeep(renew=True)),
    "one webhook has lost its secret": ({"a": 0, NO_SECRET: 0}, {}, Upkeep(renew=True)),
    "API servers are still loading it": ({"a": 59}, {"b": 59}, Upkeep()),
    "replicas start one after another": ({"a": 1}, {NO_SECRET: 60, "b": 1}, Upkeep(retire=frozenset({NO_SECRET}))),
}


@pytest.mark.parametrize(("registered", "replaced", "due"), UPKEEP.values(), ids=UPKEEP)
def test_upkeep(registered, replaced, due):
    assert upkeep(registered, replaced, lifetime=3600, overlap=60) == due


@pytest.mark.parametrize("given", ["https://gate/base", "https://gate/base/", f"https://gate/base{OLD}"])
def test_a_url_gets_one_secret_and_is_described_without_it(given):
    config = with_secret({"url": given}, SECRET)
    assert config == {"url": f"https://gate/base{NEW}"}
    assert describe_location(config) == describe_location({"url": given}) == "https://gate/base"


@pytest.mark.parametrize("quoted", [f'Post "https://gate{NEW}?timeout=10s": EOF', f'Post "https://gate{NEW[:30]}'])
def test_errors_and_logs_leave_the_secret_out(quoted):
    record = logging.LogRecord("flask", logging.ERROR, "", 0, "%s", (quoted,), (OSError, OSError(quoted), None))
    error = api_error(500, {"message": quoted})
    for text in (str(error), _PlainFormatter().format(record), _JsonFormatter().format(record)):
        assert "https://gate/gate-key-REDACTED" in text
        assert SECRET[:8] not in text
