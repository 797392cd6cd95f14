"""The uninstalls that stand refused. Which they are is read anew each time, and only what cannot change is kept."""

from typing import NamedTuple

from helmhold.adapters.holds import Holds
from helmhold.adapters.kubernetes import Kube
from helmhold.adapters.records import RecordGone, Records
from helmhold.model.errors import BadInput
from helmhold.model.hold import Hold
from helmhold.model.keys import HOLD, ObjectKey
from helmhold.model.names import REFUSING


class StandingRefusal(NamedTuple):
    hold: Hold
    # The kind and name of each object and delete hook of the refused record. None if that record cannot be read.
    guarded: frozenset[tuple[str, str]] | None

    def may_include(self, key: ObjectKey) -> bool:
        # A hook with a generated name has none in the record.
        return self.guarded is None or not self.guarded.isdisjoint(((key.kind, key.name), (key.kind, "")))


class StandingRefusals:
    def __init__(self) -> None:
        self._known: dict[str, StandingRefusal] = {}

    def read(self, kube: Kube, records: Records) -> list[StandingRefusal]:
        # Shared reads of one key never overlap, so `_known` needs no lock.
        return kube.shared.read(self, lambda: self._refresh(kube, records))

    def _refresh(self, kube: Kube, records: Records) -> list[StandingRefusal]:
        listed = (obj["metadata"] for obj in kube.list(HOLD, labels=REFUSING, metadata_only=True))
        versions = {each["name"]: each["resourceVersion"] for each in listed}
        self._known = {name: each for name, each in self._known.items() if name in versions}
        for name, version in versions.items():
            before = self._known.get(name)
            if before and before.hold.resource_version == version:
                continue
            if not (hold := Holds(kube).get_if_readable(name)):
                self._known.pop(name, None)
            elif before and before.guarded is not None and _refused_record(before.hold) == _refused_record(hold):
                self._known[name] = before._replace(hold=hold)
            else:
                self._known[name] = StandingRefusal(hold, _guarded_by(hold, records))
        return list(self._known.values())


def _refused_record(hold: Hold) -> str | None:
    return hold.spec.last_refusal.record if hold.spec.last_refusal else None


def _guarded_by(hold: Hold, records: Records) -> frozenset[tuple[str, str]] | None:
    history = records.history(hold.spec.release.ref) if hold.spec.release else None
    head = next((head for head in history.heads if head.uid == _refused_record(hold)), None) if history else None
    try:
        contents = records.read(head) if head else None
        objects = (*contents.manifest.objects(), *contents.delete_hooks.objects()) if contents else ()
    except (BadInput, RecordGone):
        return None
    return frozenset((each.key.kind, each.key.name) for each in objects)
