"""The secret at the end of the webhooks' path, by which the gate tells the API server from any other caller.

The webhook configurations are the only place that has it. An annotation on each lists the digests of the paths that
the gate still answers on, because an API server takes a moment to load a new one.
"""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass

from helmhold.model.base import Json, annotations_of, dig
from helmhold.model.names import ACCEPTED_PATHS

# A Service's path must be made of DNS names, so the secret is in lower case.
_PREFIX = "/gate-key-"
_AT_THE_END = re.compile(rf"{_PREFIX}([0-9a-f]{{32,}})\Z")
# A message may have been cut short in the middle of the secret.
_ANYWHERE = re.compile(rf"{_PREFIX}[0-9a-f]+")
# A review does not say which webhook sent it, and two of them can send the same delete. Only the path tells them apart.
_SAVING_WEBHOOK = "secrets.helmhold.dev"
_SAVING = "/old-values"


def redacted(text: str) -> str:
    """The API server quotes the whole URL of a webhook that it could not call."""
    return _ANYWHERE.sub(f"{_PREFIX}REDACTED", text)


def without_secret(url: str) -> str:
    return _AT_THE_END.sub("", url).rstrip("/").removesuffix(_SAVING)


def is_for_saving(path: str) -> bool:
    return _AT_THE_END.sub("", path).endswith(_SAVING)


def with_secret(client_config: Json, secret: str, webhook: str = "") -> Json:
    path = (_SAVING if webhook == _SAVING_WEBHOOK else "") + _PREFIX + secret
    if service := client_config.get("service"):
        return client_config | {"service": service | {"path": path}}
    return client_config | {"url": without_secret(client_config["url"]) + path}


def digest_of(path: str) -> str:
    """Of the secret in a path or a URL. Digests can be compared without the time taken giving the secret away."""
    found = _AT_THE_END.search(path)
    return hashlib.sha256(found[1].encode() if found else b"").hexdigest()


# All paths that have no secret share this one.
NO_SECRET = digest_of("/")


def registered_digests(configuration: Json) -> frozenset[str]:
    configs = (webhook["clientConfig"] for webhook in configuration.get("webhooks") or ())
    return frozenset(digest_of(each.get("url") or dig(each, "service", "path") or "") for each in configs)


def listed_digests(configuration: Json) -> list[str]:
    """The oldest comes first."""
    return str(annotations_of(configuration).get(ACCEPTED_PATHS, "")).split()


def accepted_digests(configuration: Json, is_ours: bool) -> frozenset[str]:
    """A replica of an older version registers our webhooks with no secret, and refusing those would stop every delete.

    Webhooks that lead to another gate are no reason to answer without one.
    """
    digests = registered_digests(configuration).union(listed_digests(configuration))
    return digests if is_ours else digests - {NO_SECRET}


@dataclass(frozen=True)
class Upkeep:
    renew: bool = False
    retire: frozenset[str] = frozenset()


def upkeep(registered: Mapping[str, float], replaced: Mapping[str, float], lifetime: float, overlap: float) -> Upkeep:
    """Both map a digest to the seconds for which this process has seen it in that state."""
    if NO_SECRET in registered or any(seconds >= lifetime for seconds in registered.values()):
        return Upkeep(renew=True)
    return Upkeep(retire=frozenset(digest for digest, seconds in replaced.items() if seconds >= overlap))
