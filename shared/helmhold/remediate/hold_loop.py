"""Takes a Hold's next step, reads the cluster again, and repeats until nothing is left to do."""

import logging

from helmhold.adapters.holds import Holds
from helmhold.adapters.kubernetes import Conflict
from helmhold.holds.subjects import managers_of
from helmhold.migrate.migrator import Migrator
from helmhold.migrate.phases import has_migration_work
from helmhold.model.bursts import is_still_growing
from helmhold.model.case import ASKED_FOR
from helmhold.model.errors import HelmholdError
from helmhold.model.hold import Hold
from helmhold.model.manifest import BrokenManifest
from helmhold.model.policy import Protection
from helmhold.releases.reader import ClusterReader, GuardedCluster
from helmhold.remediate.effects import HoldEffects
from helmhold.remediate.hold_facts import hold_facts
from helmhold.remediate.managers import open_holds_for_risks
from helmhold.remediate.next_step import next_step
from helmhold.remediate.outcomes import HoldFacts
from helmhold.remediate.quorums import with_current_quorums
from helmhold.remediate.renames import part_renames
from helmhold.remediate.steps import Look
from helmhold.snapshots.snapshotter import Snapshotter

log = logging.getLogger(__name__)

# Far more than any pass takes. A Hold that is still moving is picked up by its next event.
_MAX_STEPS = 40


class HoldLoop:
    def __init__(self, cluster: GuardedCluster, holds: Holds, snapshotter: Snapshotter) -> None:
        self._cluster = cluster
        self._holds = holds
        self._snapshotter = snapshotter
        self._effects = HoldEffects(cluster, holds, snapshotter)
        self._protections: dict[tuple[str, int], Protection] = {}
        # Whether another pass over the Hold that `run` returned would find nothing to do.
        self.is_at_rest = False

    def run(self, hold_id: str, is_own_event: bool) -> Hold | None:
        """The Hold as it stands afterwards. Only its own event may linger, because others queue behind each event."""
        hold = checked = began_as = None
        for _ in range(_MAX_STEPS):
            if not (hold := self._holds.get(hold_id)):
                return None
            began_as = began_as or _standing(hold)
            if hold.awaits_undoer:
                break
            if checked != (hold.uid, hold.spec.round):
                try:
                    hold = with_current_quorums(ClusterReader(self._cluster), self._holds, hold)
                except (Conflict, BrokenManifest):
                    continue
                checked = hold.uid, hold.spec.round
                self._announce_if_opened_elsewhere(hold)
            if has_migration_work(hold):
                hold = Migrator(self._cluster, self._holds, self._snapshotter).run(hold, may_poll=is_own_event)
                if not hold or has_migration_work(hold):
                    break
            reader = ClusterReader(self._cluster)
            # Each delete of a burst is refused, so nothing is lost while the work waits for the tick after the last.
            if hold.status.pause and is_still_growing(hold, reader.now):
                break
            try:
                if part_renames(reader, self._holds, hold):
                    continue
                for managed in managers_of(reader, hold):
                    # A second risky change must have its own Hold before this one's end lifts the pause.
                    open_holds_for_risks(reader, self._holds, managed)
                facts = hold_facts(reader, self._holds, hold, self._protections)
                if not self._change_something(hold, facts, reader):
                    # A step that is taken once in a pass can be due again if the Hold was answered or ended meanwhile.
                    self.is_at_rest = began_as == _standing(hold) and not self._effects.has_failed
                    break
            except (Conflict, BrokenManifest):
                # Something changed under us, so the step may no longer be the right one.
                continue
        return hold

    def _announce_if_opened_elsewhere(self, hold: Hold) -> None:
        """A command or another cluster may not write the Lease. A gate that missed their yes would ask again."""
        if (hold.spec.operation in ASKED_FOR or hold.spec.referred_by) and not hold.status.opened_at:
            try:
                self._holds.announce(hold)
            except HelmholdError as error:
                log.warning("Hold %s was not announced: %s", hold.id, error)

    def _change_something(self, hold: Hold, facts: HoldFacts, reader: ClusterReader) -> bool:
        """Takes steps until one may have outdated the facts. A waiting Hold takes its looks again and again."""
        effects = self._effects
        while step := next_step(hold, facts, reader.now, frozenset(effects.tried), effects.trouble):
            effects.attempt(step, hold, facts, reader)
            if effects.has_recorded or not isinstance(step, Look):
                return True
        return False


def _standing(hold: Hold) -> tuple[str, int, bool]:
    return hold.uid, hold.generation, hold.closed
