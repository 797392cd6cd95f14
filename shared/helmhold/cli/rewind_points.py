"""The rewind points in `volumes` and `purge`."""

from collections.abc import Sequence

from helmhold.adapters.kubernetes import Forbidden, Kube
from helmhold.adapters.registration import is_removed
from helmhold.alerts.auditing import point_purge_entry
from helmhold.cli.audit import add_to_audit_log
from helmhold.cli.output import print_table, warn
from helmhold.model.base import Json
from helmhold.model.text import listed
from helmhold.releases.reader import ClusterReader
from helmhold.rewind.points import Point
from helmhold.rewind.purging import why_point_stays
from helmhold.rewind.storage import RewindPoints
from helmhold.settings import Settings
from helmhold.wiring import parts


def visible_points(kube: Kube) -> list[Point]:
    """Also those whose time is up, because nothing frees them while helmhold is stopped or removed."""
    try:
        return RewindPoints(kube).all()
    except Forbidden:
        warn("you may not list VolumeSnapshotContents, so no rewind point was looked for")
        return []


def points_to_purge(kube: Kube, release: str, namespace: str) -> tuple[list[Point], list[str]]:
    """Those that may go, and why each of the others may not."""
    if not (points := [each for each in visible_points(kube) if each.occasion.is_of(release, namespace)]):
        return [], []
    try:
        reader = None if is_removed(kube) else ClusterReader(parts.registered_cluster(kube))
        in_use = RewindPoints(kube).in_use()
        found = [(point, why_point_stays(reader, point.occasion, in_use)) for point in points]
    except Forbidden:
        found = [(point, "you may not read whether the release has approvers") for point in points]
    return [point for point, why in found if not why], [f"{_name(point)}: {why}" for point, why in found if why]


def purge_points(kube: Kube, settings: Settings, points: Sequence[Point]) -> tuple[list[Point], list[str]]:
    purged, spared = [], []
    for point in points:
        try:
            RewindPoints(kube).free(point)
        except Forbidden as error:
            spared.append(f"{_name(point)}: {error}")
            continue
        purged.append(point)
        cluster = settings.cluster or parts.cluster_name(kube)
        add_to_audit_log(settings, [point_purge_entry(cluster, point.occasion, kube.whoami(), kube.now())])
    return purged, spared


def point_json(point: Point) -> Json:
    occasion = point.occasion
    return {
        "namespace": occasion.namespace,
        "release": occasion.release.name,
        "revision": occasion.revision,
        "before": occasion.before,
        "takenAt": occasion.at.isoformat(),
        "keptUntil": occasion.until.isoformat(),
        "claims": [
            {"namespace": cut.claim.namespace, "name": cut.claim.name, "size": cut.size} for cut, _ in point.cuts
        ],
        "complete": point.is_whole,
    }


def print_points(points: Sequence[Point]) -> None:
    rows = [
        (
            f"revision {each.occasion.revision}" + ("" if each.is_whole else " (incomplete)"),
            each.occasion.namespace,
            each.occasion.release.name,
            each.occasion.before,
            listed([f"{cut.claim.name} ({cut.size})" for cut, _ in each.cuts], 3),
            f"{each.occasion.at:%Y-%m-%d %H:%M}",
            f"{each.occasion.until:%Y-%m-%d %H:%M}",
        )
        for each in points
    ]
    print_table(("REWIND POINT", "NAMESPACE", "RELEASE", "BEFORE", "CLAIMS", "TAKEN (UTC)", "KEPT UNTIL (UTC)"), rows)


def _name(point: Point) -> str:
    return f"the rewind point of revision {point.occasion.revision}"
