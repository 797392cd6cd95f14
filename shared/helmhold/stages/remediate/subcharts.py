"""Alerts for toggled subcharts. They are extras: nothing that fails here may hold up a snapshot or a Hold."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

from helmhold.adapters.artifacts import Artifacts
from helmhold.managers.base import Managed
from helmhold.managers.flux import Flux
from helmhold.managers.flux_values import flux_values
from helmhold.model.base import Json, dig_as, digest, utc_now
from helmhold.model.case import Rule
from helmhold.model.chart import Chart
from helmhold.model.errors import HelmholdError
from helmhold.model.events import Notice
from helmhold.model.history import History
from helmhold.model.keys import CRD, ObjectKey
from helmhold.model.policy import Protect
from helmhold.model.record import RecordHead, record_body
from helmhold.model.values import Values
from helmhold.rules import subchart_alerts as alerts
from helmhold.rules.standing import Standing
from helmhold.stages.remediate.snapshotting import Snapshotter
from helmhold.stages.survey.releases import Site, Survey

log = logging.getLogger(__name__)

# A first start meets every release's last upgrade, which is no longer news.
_NEWS_FOR = timedelta(hours=1)


def is_recent_upgrade(history: History) -> bool:
    return len(history.heads) > 1 and history.newest.created >= utc_now() - _NEWS_FOR


class SubchartWatch:
    def __init__(self, site: Site, snapshotter: Snapshotter) -> None:
        self._site = site
        self._snapshotter = snapshotter
        self._artifacts = Artifacts()

    def ahead(self, manager: ObjectKey) -> Iterator[Notice]:
        """For a HelmRelease that has just changed. It races Flux, which applies CRDs before it writes a record."""
        try:
            yield from self._ahead(manager)
        except HelmholdError as error:
            log.info("no early subchart alert for %s: %s", manager, error)

    def afterwards(self, standing: Standing) -> Iterator[Notice]:
        """For a new revision of a protected release, whichever tool made it."""
        try:
            yield from self._afterwards(standing)
        except HelmholdError as error:
            log.warning("cannot compare the subcharts of %s: %s", standing.history.ref, error)

    def _ahead(self, key: ObjectKey) -> Iterator[Notice]:
        survey = Survey(self._site)
        if key.group_kind != Flux.kind or not (obj := survey.get(key)):
            return
        managed = survey.managed(obj)
        if managed.paused or any(risk.certain for risk in managed.risks) or not (source := _chart_source(managed)):
            return
        for installed in (each for each in managed.installed if not each.remote):
            history = survey.records.history(installed.ref)
            if not history or not history.deployed or not (body := self._body(history.deployed)):
                continue
            config, running = dig_as(dict, body, "config") or {}, survey.records.read(history.deployed)
            # The artifact already has its valuesFiles merged in.
            values = replace(flux_values(obj, survey.get, Values(config), live=True), files=())
            if not alerts.may_toggle(obj, running, config, values):
                continue
            standing = survey.standing(history, managed)
            if standing.protection(self._site.policy, self._site.name).protect == Protect.NEVER:
                continue
            if not (chart := self._artifacts.chart(source)) or chart.name != running.chart:
                continue
            for toggle in alerts.foreseen(obj, chart, values, running, body, self._site.policy.all_data_kinds):
                notice = self._notice(standing, history.deployed, toggle)
                # Read last, so that the alert claims no more of a lead than it has.
                present = [name for name in toggle.crds if self._has_crd(name)]
                has_begun = survey.records.history(installed.ref) != history or history.newest.status.pending
                yield notice.model_copy(update={"message": alerts.foreseen_message(toggle, present, has_begun)})

    def _afterwards(self, standing: Standing) -> Iterator[Notice]:
        newest = standing.history.newest
        good = standing.history.last_good_before(newest.revision)
        if not good or not is_recent_upgrade(standing.history) or (standing.newest.is_install and not standing.failed):
            return
        old, new = self._site.records.remembered(good.uid) or self._site.records.read(good), standing.newest
        for path, on in alerts.recorded(old, new):
            head, record = (newest, new) if on else (good, old)
            chart = self._chart(standing, record.chart_version)
            config = dig_as(dict, self._body(head), "config") if chart else None
            crds = alerts.subchart_crds(chart, config or {}, path) if chart else None
            kinds = self._site.policy.all_data_kinds
            toggle = alerts.recorded_toggle(path, on, (old, new), newest.revision, standing.failed, crds, kinds)
            yield self._notice(standing, good, toggle)

    def _chart(self, standing: Standing, version: str) -> Chart | None:
        source = next(filter(None, map(_chart_source, standing.managers)), None)
        chart = self._artifacts.chart(source) if source else None
        # Flux adds an OCI digest to the version that it installs.
        return chart if chart and chart.version.partition("+")[0] == version.partition("+")[0] else None

    def _body(self, head: RecordHead) -> Json | None:
        obj = self._site.kube.get(head.key)
        return record_body(obj) if obj else None

    def _has_crd(self, name: str) -> bool:
        # A file that names no CRD is listed by its path.
        return "/" not in name and self._site.kube.metadata(ObjectKey.at(CRD, name)) is not None

    def _notice(self, standing: Standing, before: RecordHead, toggle: alerts.Toggle) -> Notice:
        return Notice(
            # The same from both routes and for every retry, so a toggle is one alert.
            fingerprint=digest(Rule.SUBCHART_TOGGLED, before.uid, toggle.path, toggle.on),
            rule=Rule.SUBCHART_TOGGLED,
            release=standing.release(),
            message=toggle.message,
            fix=toggle.fix,
            snapshot=self._snapshotter.for_notice(standing),
        )


def _chart_source(managed: Managed) -> Json | None:
    if not isinstance(managed.manager, Flux):
        return None
    sources = (source for key, source in managed.related.items() if key.kind != "HelmRepository")
    return next((source for source in sources if alerts.source_is_current(managed.obj, source)), None)
