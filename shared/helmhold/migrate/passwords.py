"""Which values a chart has drawn anew for the new release, although the data opens only with the old ones."""

import base64
import binascii
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from helmhold.migrate.stash import stashed_secret
from helmhold.model.base import Json, dig_as
from helmhold.model.hold import Hold
from helmhold.model.keys import SECRET, ObjectKey
from helmhold.model.manifest import ManifestObject
from helmhold.model.migration import SecretMove
from helmhold.model.record import Record

_SHORTEST_PASSWORD = 8

# The `data` of each of several Secrets.
Values = Mapping[ObjectKey, Json]


@dataclass(frozen=True)
class RenderedSecrets:
    """What the new release's manifest has. It still shows a new password when no live Secret has it any more."""

    chart: str
    secrets: Values = field(repr=False)

    @classmethod
    def of(cls, record: Record) -> "RenderedSecrets":
        bodies = record.manifest.bodies([SECRET])
        return cls(record.chart, {ManifestObject.of(body, record.namespace).key: _data_of(body) for body in bodies})


@dataclass(frozen=True)
class OldValues:
    hold: Hold
    stash: Json | None = field(repr=False)
    rendered: RenderedSecrets | None

    def corrections(self, secrets: Values) -> dict[ObjectKey, Json]:
        """What has to change in these Secrets. A new password is replaced wherever it is, as in a connection string."""
        drawn = (*self._regenerated(self.rendered.secrets if self.rendered else {}), *self._regenerated(secrets))
        swaps = {_decoded(new): _decoded(old) for _, _, new, old in drawn if len(_decoded(new)) >= _SHORTEST_PASSWORD}
        wanted = {key: {name: _swapped(value, swaps) for name, value in data.items()} for key, data in secrets.items()}
        for key, name, old in self._saved():
            if secrets.get(key, {}).get(name) == old:
                wanted[key][name] = old
        for key, name, _, old in self._regenerated(secrets):
            wanted[key][name] = old
        changes = {
            key: {name: value for name, value in data.items() if value != secrets[key][name]}
            for key, data in wanted.items()
        }
        return {key: data for key, data in changes.items() if data}

    @property
    def _moves(self) -> tuple[SecretMove, ...]:
        migration = self.hold.status.migration
        return migration.plan.secrets if migration and migration.plan else ()

    def _saved(self) -> Iterator[tuple[ObjectKey, str, str]]:
        """Each old value, with the new Secret and the key that it belongs under."""
        for number, move in enumerate(self._moves):
            data = dig_as(dict, stashed_secret(self.stash, number), "data") or {}
            yield from ((move.new, name, old) for name, old in data.items())

    def _regenerated(self, secrets: Values) -> Iterator[tuple[ObjectKey, str, str, str]]:
        """The Secret, the key, the new value and the old one."""
        for key, name, old in self._saved():
            new = secrets.get(key, {}).get(name, old)
            if new != old and not self._follows_the_move(old, new):
                yield key, name, new, old

    def _follows_the_move(self, old: str, new: str) -> bool:
        """As a connection string does, which has in it one of the names that the move changes."""
        release, migration = self.hold.spec.release, self.hold.status.migration
        assert release and migration and migration.to
        names = (
            (release.name, migration.to.name),
            (release.namespace, migration.to.namespace),
            (release.chart, self.rendered.chart if self.rendered else None),
            *((move.old.name, move.new.name) for move in self._moves),
        )
        return any(was != now and _mentions(old, was) and _mentions(new, now) for was, now in names)


def _mentions(value: str, name: str | None) -> bool:
    """As a word of its own, because a random password can have a short name in it by chance."""
    return bool(name and re.search(rb"(?<![A-Za-z0-9])%b(?![A-Za-z0-9])" % re.escape(name.encode()), _decoded(value)))


def _swapped(value: str, swaps: Mapping[bytes, bytes]) -> str:
    """One pass, longest first, so that nothing is replaced inside an old value that has just been put in."""
    if not swaps:
        return value
    pattern = b"|".join(map(re.escape, sorted(swaps, key=len, reverse=True)))
    text, count = re.subn(pattern, lambda found: swaps[found[0]], _decoded(value))
    return _encoded(text) if count else value


def _data_of(body: Json) -> Json:
    """As the API server will store it. No server has validated a manifest, so what is not text is left out."""
    fields = (("data", _decoded), ("stringData", str.encode))
    return {
        name: _encoded(to_bytes(value))
        for place, to_bytes in fields
        for name, value in (dig_as(dict, body, place) or {}).items()
        if isinstance(value, str)
    }


def _decoded(value: str) -> bytes:
    try:
        return base64.b64decode(value.encode())
    except binascii.Error:
        return b""


def _encoded(value: bytes) -> str:
    return base64.b64encode(value).decode()
