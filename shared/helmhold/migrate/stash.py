"""The two objects that a migration makes for its own use. Both go when their Hold does."""

import base64
import json

from helmhold.model.base import Json, dig, digest
from helmhold.model.hold import HOLD_API_VERSION, Hold
from helmhold.model.keys import HOLD, SECRET, ObjectKey

_STATUS = "manager-status"


def placeholder(hold: Hold, key: ObjectKey) -> Json:
    """Helm finds records by label, so it overlooks this, and then cannot write its own record of the same name.

    That stops the manager before it has created anything, even while the gate is down.
    """
    owner = {"apiVersion": HOLD_API_VERSION, "kind": HOLD.kind, "name": hold.id, "uid": hold.uid}
    metadata = {"name": key.name, "namespace": key.namespace, "ownerReferences": [owner]}
    return {"apiVersion": "v1", "kind": key.kind, "metadata": metadata}


def is_placeholder(hold: Hold, obj: Json | None) -> bool:
    return any(owner.get("uid") == hold.uid for owner in dig(obj, "metadata", "ownerReferences") or ())


def stash_key(hold: Hold) -> ObjectKey:
    """A Secret for what must outlast a restart and may not be in a Hold. It lies beside the release's records."""
    assert hold.spec.release
    # The commit that moves a manager can prune its old namespace, and that goes as soon as the release has.
    home = hold.twin.to if hold.twin else hold.spec.release
    return ObjectKey.at(SECRET, f"helmhold-{hold.id}", home.storage_namespace)


def new_stash(hold: Hold, manager: Json) -> Json:
    return placeholder(hold, stash_key(hold)) | {"data": {_STATUS: _packed(manager.get("status") or {})}}


def stashing(number: int, secret: Json) -> Json:
    """The entries for one of the plan's Secrets."""
    return {
        f"secret-{number}": _packed({name: secret[name] for name in ("type", "data") if name in secret}),
        f"source-{number}": _packed({"uid": secret["metadata"]["uid"]}),
    }


def was_edited_since(stash: Json | None, number: int, secret: Json) -> bool:
    """Whether this is the very Secret that was stashed, and has other values now."""
    is_the_same = dig(_unpacked(stash, f"source-{number}"), "uid") == secret["metadata"]["uid"]
    return bool(is_the_same and dig(stashed_secret(stash, number), "data") != secret.get("data"))


def stashing_borrowed(secret: Json) -> Json:
    return {_borrowed_entry(ObjectKey.of(secret)): _packed(secret.get("data") or {})}


def stashed_borrowed(stash: Json | None, key: ObjectKey) -> Json:
    return _unpacked(stash, _borrowed_entry(key)) or {}


def _borrowed_entry(key: ObjectKey) -> str:
    return f"borrowed-{digest(str(key))}"


def stashed_status(stash: Json | None) -> Json | None:
    return _unpacked(stash, _STATUS)


def stashed_secret(stash: Json | None, number: int) -> Json | None:
    return _unpacked(stash, f"secret-{number}")


def _packed(value: Json) -> str:
    return base64.b64encode(json.dumps(value).encode()).decode()


def _unpacked(stash: Json | None, name: str) -> Json | None:
    packed = dig(stash, "data", name)
    return json.loads(base64.b64decode(packed)) if packed else None
