"""What an alert says is at stake."""

from helmhold.holds.reversibility import is_served_volumes
from helmhold.model.case import Case, Rule
from helmhold.model.hold import HoldSpec
from helmhold.model.keys import CLAIM, CRD, NAMESPACE, VOLUME
from helmhold.model.stakes import EVERY, DataObject, Fate, Lost
from helmhold.model.text import counted, listed, quantity, quantity_bytes

_MAX_DATA_LINES = 12


def stakes_lines(case: Case) -> list[str]:
    stakes = case.all_stakes if isinstance(case, HoldSpec) else case.stakes
    unknown = [f"perhaps more: the Helm record of {name} cannot be read" for name in stakes.unreadable]
    if case.rule == Rule.RECORD_DELETED:
        return [
            "the Helm record",
            *(f"no longer tracked: {item.key}" for item in stakes.data[:_MAX_DATA_LINES]),
            *unknown,
        ]
    lines = [data_line(item) for item in stakes.data[:_MAX_DATA_LINES]]
    if len(stakes.data) > _MAX_DATA_LINES:
        rest = stakes.data[_MAX_DATA_LINES:]
        size = sum(quantity_bytes(item.size) for item in rest)
        lines.append(counted(len(rest), "more data object") + (f" ({quantity(size)})" if size else ""))
    if stakes.delete_hooks:
        lines.append(f"delete hooks would run: {listed(stakes.delete_hooks)}")
    if stakes.other_objects:
        history = ", and the Helm history" if has_helm_records(case) else ""
        lines.append(counted(stakes.other_objects, "other object" if lines else "object") + history)
    if stakes.kept:
        lines.append(f"would stay, by resource policy: {listed(stakes.kept)}")
    if any(release.remote for release in case.releases):
        lines.append("unknown: the release's objects are in another cluster")
    return lines + unknown


def data_line(item: DataObject) -> str:
    kind, notes = item.key.group_kind, [item.size]
    if item.key.name.startswith(EVERY):
        return _group_line(item)
    if item.changes:
        notes += [*item.changes, "the data stays on the claim" if item.lost == Lost.MOUNT else None]
    elif item.fate == Fate.CUT_OFF:
        notes.append("cut off: the claim stays, but its workload or the Secret that opens it goes")
    elif kind in (CLAIM, VOLUME):
        fate = {"Delete": "the data goes with it", "Retain": "the data stays on the volume"}
        volume = f"volume {item.volume}, " if item.volume else ""
        policy = item.reclaim_policy
        notes.append(
            f"{volume}reclaim policy {policy}: {fate.get(policy, 'the data is wiped')}" if policy else "not bound"
        )
    elif kind == CRD:
        notes.append("instances not counted" if item.instances is None else counted(item.instances, "live instance"))
    elif kind == NAMESPACE:
        notes.append("everything in it")
    elif item.scaled_to is not None:
        notes.append(f"scaled down to {item.scaled_to}, which deletes the other replicas' claims")
    elif kind.is_custom:
        notes.append("and whatever its operator deletes with it")
    details = "; ".join(note for note in notes if note)
    return f"{item.key} ({details})" if details else str(item.key)


def has_helm_records(case: Case) -> bool:
    return not all(release.ref.listed_in for release in case.releases)


def _group_line(item: DataObject) -> str:
    if is_served_volumes(item):
        driver = item.key.name.rpartition(" ")[2]
        volumes = counted(item.instances or 0, "volume")
        return f"{volumes} of the CSI driver {driver} ({item.size}; cut off: the driver goes)"
    count = "not counted" if item.instances is None else counted(item.instances, "live instance")
    return f"every {item.key.kind}.{item.key.group} in namespace {item.key.namespace} ({count})"
