"""Helm's storage: one Secret or ConfigMap for each revision of a release."""

from helmhold.model.record.body import (
    DELETE_EVENTS,
    MAX_RECORD_BYTES,
    Record,
    UnreadableRecord,
    decode_record,
    record_body,
    unpack_record,
    with_body,
    with_status,
)
from helmhold.model.record.head import RECORD_KINDS, RecordHead, Status

__all__ = [
    "DELETE_EVENTS",
    "MAX_RECORD_BYTES",
    "RECORD_KINDS",
    "Record",
    "RecordHead",
    "Status",
    "UnreadableRecord",
    "decode_record",
    "record_body",
    "unpack_record",
    "with_body",
    "with_status",
]
