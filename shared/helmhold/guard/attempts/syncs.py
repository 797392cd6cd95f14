"""Describes what a sync would prune from a release that its manager lists."""

from helmhold.managers import APPLIERS
from helmhold.managers.base import Managed
from helmhold.model.base import labels_of
from helmhold.model.keys import CSI_DRIVER, STATEFUL_SET
from helmhold.model.policy import Mode, Protect
from helmhold.releases.pure.state import protection_in
from helmhold.releases.reader import ClusterReader


def has_guarded_data(reader: ClusterReader, managed: Managed) -> bool:
    """Judged by kinds alone, because it is asked at the start of every sync. A custom resource may own claims."""
    listing = APPLIERS[managed.manager.kind].listing(managed.obj)
    kinds, data_kinds = (
        {key.group_kind for key in listing.objects},
        {*reader.policy.all_data_kinds, STATEFUL_SET, CSI_DRIVER},
    )
    if not any(kind in data_kinds or (kind.is_custom and kind not in APPLIERS) for kind in kinds):
        return False
    is_remote = any(each.remote for each in managed.installed)
    homes = [reader.namespace(name) for name in (*([] if is_remote else [listing.namespace]), managed.ref.namespace)]
    protection = protection_in(reader.policy, reader.cluster.name, listing.namespace, [labels_of(managed.obj)], homes)
    return protection.protect != Protect.NEVER and protection.mode == Mode.ENFORCE
