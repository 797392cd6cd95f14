"""Intents, as a user writes them."""

import json

from helmhold.model.base import dig
from helmhold.model.keys import INTENT, ObjectKey
from helmhold.sandbox.processes import wait_for
from tests.support import objects


def intent(namespace, release="db", action="remove", name="planned", annotations=None, spec=None, **fields):
    usual = {"release": release, "action": action, "reason": "Replaced", "expires": "2999-01-15T00:00:00Z"}
    made = objects.obj("helmhold.dev/v1", "Intent", name, annotations, spec=usual | fields | (spec or {}))
    return objects.within(namespace, made)


def write(rig, manifest, *flags, verb="apply", check=True):
    return rig.sandbox.kubectl(verb, "-f", "-", *flags, stdin=json.dumps(manifest), check=check)


def await_intent(rig, namespace, state, name="planned"):
    """Its status, once that is of the spec as it stands and has this state."""

    def status():
        live = rig.kube.get(ObjectKey.at(INTENT, name, namespace))
        is_current = live and dig(live, "status", "observedGeneration") == live["metadata"]["generation"]
        return is_current and live["status"]["state"] == state and live["status"]

    return wait_for(status, f"Intent {name} to be {state}", 60)


def until_admitted(attempt):
    """On a busy machine the snapshot can outlast the request. The refusal then asks nobody, and says to try again."""

    def passes():
        result = attempt()
        assert not result.returncode or "needs no approval" in result.stderr, result.stderr
        return not result.returncode

    wait_for(passes, "the intended operation to pass", 90)
