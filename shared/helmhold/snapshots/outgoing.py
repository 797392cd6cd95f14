"""The revision that an upgrade is about to replace, which may be quicker than remediate's snapshot of it."""

import base64
import gzip
import zlib
from collections.abc import Sequence
from typing import Self

from helmhold.model.base import Json, Model, dig, digest
from helmhold.model.case import Release
from helmhold.model.record import RecordHead, with_status
from helmhold.snapshots.draft import Draft
from helmhold.snapshots.parcels import Parcels

_FIELD = "helmhold-revision.json.gz"


class OutgoingRevision(Model):
    """It leaves the records out. They stay in the cluster, and one alone can fill a Secret."""

    release: Release
    head: RecordHead
    draft: Draft

    def send(self, parcels: Parcels) -> None:
        packed = gzip.compress(self.model_dump_json(by_alias=True).encode(), compresslevel=1)
        parcels.send(digest(str(self.head.ref)), self.head.uid, {_FIELD: base64.b64encode(packed).decode()})

    @classmethod
    def in_parcel(cls, parcel: Json) -> Self | None:
        try:
            return cls.model_validate_json(gzip.decompress(base64.b64decode(dig(parcel, "data", _FIELD) or "")))
        except (ValueError, OSError, EOFError, zlib.error):
            return None

    def records_then(self, records: Sequence[Json]) -> list[Json]:
        """The release's records as they were while this revision ran. Empty if Helm has since removed its own."""
        found = [(head, record) for record in records if (head := RecordHead.of(record))]
        earlier = [record for head, record in found if head.revision < self.head.revision]
        for head, record in found:
            if head.uid == self.head.uid:
                is_unchanged = head.status == self.head.status
                return [*earlier, record if is_unchanged else with_status(record, self.head.status, "Replaced since")]
        return []
