"""Alerts for toggled subcharts. They are extras: nothing that fails here may hold up a snapshot or a Hold."""

import logging
from collections.abc import Iterator
from datetime import datetime, timedelta

from helmhold.adapters.artifacts import Artifacts
from helmhold.charts import toggles
from helmhold.charts.chart import Chart
from helmhold.managers import MANAGERS
from helmhold.managers.base import Managed
from helmhold.managers.roles import Previewing
from helmhold.model.base import Json, dig_as, digest
from helmhold.model.case import Rule
from helmhold.model.errors import HelmholdError
from helmhold.model.events import Notice
from helmhold.model.history import History
from helmhold.model.keys import CRD, ObjectKey
from helmhold.model.policy import Protect
from helmhold.model.record import RecordHead, record_body
from helmhold.releases.reader import ClusterReader, GuardedCluster
from helmhold.releases.state import ReleaseState
from helmhold.snapshots.snapshotter import Snapshotter

log = logging.getLogger(__name__)

# A first start meets every release's last upgrade, which is too old to report.
_RECENT_FOR = timedelta(hours=1)


def is_recent_upgrade(history: History, now: datetime) -> bool:
    return len(history.heads) > 1 and history.newest.created >= now - _RECENT_FOR


class SubchartWatch:
    def __init__(self, cluster: GuardedCluster, snapshotter: Snapshotter) -> None:
        self._cluster = cluster
        self._snapshotter = snapshotter
        self._artifacts = Artifacts()

    def ahead(self, manager: ObjectKey) -> Iterator[Notice]:
        """For a manager that has just changed. This races its controller, which applies CRDs before any record."""
        try:
            yield from self._ahead(manager)
        except HelmholdError as error:
            log.info("no early subchart alert for %s: %s", manager, error)

    def afterwards(self, state: ReleaseState) -> Iterator[Notice]:
        """For a new revision of a protected release, whichever tool made it."""
        try:
            yield from self._afterwards(state)
        except HelmholdError as error:
            log.warning("cannot compare the subcharts of %s: %s", state.history.ref, error)

    def _ahead(self, key: ObjectKey) -> Iterator[Notice]:
        reader = ClusterReader(self._cluster)
        manager = MANAGERS.get(key.group_kind)
        if not isinstance(manager, Previewing) or not (obj := reader.get(key)):
            return
        managed = reader.managed(obj)
        if managed.paused or any(risk.certain for risk in managed.risks) or not (source := _chart_source(managed)):
            return
        for installed in (each for each in managed.installed if not each.remote):
            history = reader.records.history(installed.ref)
            if not history or not history.deployed or not (body := self._body(history.deployed)):
                continue
            running = reader.records.read(history.deployed)
            if not (preview := manager.preview_upgrade(obj, reader.get, running, body)):
                continue
            state = reader.state(history, managed)
            if state.protection(self._cluster.policy, self._cluster.name).protect == Protect.NEVER:
                continue
            if not (chart := self._artifacts.chart(source)) or chart.name != running.chart:
                continue
            for toggle in preview.toggles(chart, self._cluster.policy.all_data_kinds):
                notice = self._notice(state, history.deployed, toggle)
                # Read last, so that the alert claims no more of a lead than it has.
                present = [name for name in toggle.crds if self._has_crd(name)]
                has_begun = reader.records.history(installed.ref) != history or history.newest.status.pending
                yield notice.model_copy(update={"message": preview.message(toggle, present, has_begun)})

    def _afterwards(self, state: ReleaseState) -> Iterator[Notice]:
        newest = state.history.newest
        good = state.history.last_good_before(newest.revision)
        if (
            not good
            or not is_recent_upgrade(state.history, self._cluster.kube.now())
            or (state.newest.is_install and not state.failed)
        ):
            return
        old, new = self._cluster.records.remembered(good.uid) or self._cluster.records.read(good), state.newest
        for path, on in toggles.recorded(old, new):
            head, record = (newest, new) if on else (good, old)
            chart = self._chart(state, record.chart_version)
            config = dig_as(dict, self._body(head), "config") if chart else None
            crds = toggles.subchart_crds(chart, config or {}, path) if chart else None
            kinds = self._cluster.policy.all_data_kinds
            toggle = toggles.recorded_toggle(path, on, (old, new), newest.revision, state.failed, crds, kinds)
            yield self._notice(state, good, toggle)

    def _chart(self, state: ReleaseState, version: str) -> Chart | None:
        source = next(filter(None, map(_chart_source, state.managers)), None)
        chart = self._artifacts.chart(source) if source else None
        # A controller may add build metadata, such as an OCI digest, to the version that it installs.
        return chart if chart and chart.version.partition("+")[0] == version.partition("+")[0] else None

    def _body(self, head: RecordHead) -> Json | None:
        obj = self._cluster.kube.get(head.key)
        return record_body(obj) if obj else None

    def _has_crd(self, name: str) -> bool:
        # A file that names no CRD is listed by its path.
        return "/" not in name and self._cluster.kube.metadata(ObjectKey.at(CRD, name)) is not None

    def _notice(self, state: ReleaseState, before: RecordHead, toggle: toggles.Toggle) -> Notice:
        return Notice(
            # The same from both routes and for every retry, so a toggle is one alert.
            fingerprint=digest(Rule.SUBCHART_TOGGLED, before.uid, toggle.path, toggle.on),
            rule=Rule.SUBCHART_TOGGLED,
            release=state.release(),
            message=toggle.message,
            fix=toggle.fix,
            snapshot=self._snapshotter.for_notice(state),
        )


def _chart_source(managed: Managed) -> Json | None:
    manager = managed.manager
    return manager.chart_source(managed.obj, managed.related) if isinstance(manager, Previewing) else None
