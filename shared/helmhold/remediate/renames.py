"""Gives each rename in a burst of deletes a Hold of its own, because a migration is about one release."""

import logging

from helmhold.adapters.hold_opening import HoldOpener
from helmhold.adapters.holds import Holds
from helmhold.gate.attempts.deletions import deletion_attempt
from helmhold.gate.attempts.parts import orphaning
from helmhold.migrate.twins import deletes_to_part, may_hide_renames
from helmhold.model.case import ORPHANING, Case
from helmhold.model.hold import Hold
from helmhold.releases.reader import ClusterReader

log = logging.getLogger(__name__)


def part_renames(reader: ClusterReader, holds: Holds, hold: Hold) -> bool:
    """Whether the Hold has changed."""
    if not may_hide_renames(hold, reader.now):
        return False
    for group in deletes_to_part(hold, reader.manager_objects, holds.all()):
        if cases := [own for case in group if (own := _described_alone(reader, case))]:
            new = HoldOpener(holds).part(hold, cases)
            log.info("remediate: the delete of %s has left Hold %s for Hold %s", new.spec.deleted, hold.id, new.id)
            return True
    return False


def _described_alone(reader: ClusterReader, joined: Case) -> Case | None:
    """A Hold keeps too little of a joined delete to open another from."""
    obj = reader.incarnation(joined.deleted) if joined.deleted else None
    if not obj or not (attempt := deletion_attempt(reader, obj, joined.requester)):
        return None
    return (orphaning(attempt) if joined.target == ORPHANING else attempt).case
