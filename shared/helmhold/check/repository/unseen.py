"""The parts of a change that `check` could not see into."""

import re
from collections.abc import Iterator
from dataclasses import replace

from helmhold.check.manifests.files import Files, Unread, is_kustomization
from helmhold.check.manifests.recognising import HAS_MANAGER_GROUP, NAMES_MANAGER
from helmhold.check.model.tree import is_within, joined
from helmhold.model.keys import ObjectKey

# Other tools declare releases in these.
_RELEASE_FILE = re.compile(r"(?:^|/)(?:Chart|fleet|helmfile)\.ya?ml$")


def changed_unread(old: Files, new: Files) -> Iterator[Unread]:
    """What we could not read, unless it is the same on the other side, in whichever file."""

    def was_there(key: ObjectKey) -> bool:
        return any(ObjectKey.of(each.document.body) == key for each in old.of_kind(key.group_kind))

    templates = [joined(folder, "templates") for folder in old.rendered | new.rendered]
    before, after = (
        [each for each in files.unread.values() if not any(is_within(each.path, folder) for folder in templates)]
        for files in (old, new)
    )
    had, has = ({each.content for each in side} for side in (before, after))
    remaining = {mark for each in after for mark in each.marks}
    changed = {(each.path, each.why): each for each in before if each.content not in has and not each.fails_build}
    changed |= {(each.path, each.why): each for each in after if each.content not in had}
    risky = {(each.path, each.why) for each in before if each.marks - remaining}
    risky |= {(each.path, each.why) for each in after if each.content not in had and any(map(was_there, each.prunes))}
    return (replace(each, may_lose=place in risky) for place, each in changed.items())


def changed_manifests(old: Files, new: Files) -> dict[str, bool]:
    """Each manifest that differs between the sides, and whether a release may have gone with it."""
    found = {}
    for path in dict.fromkeys((*old.candidates(), *new.candidates())):
        was, now = old.text(path) or "", new.text(path) or ""
        is_release_file = bool(_RELEASE_FILE.search(path))
        if was != now and (is_release_file or is_kustomization(path) or "apiVersion" in was + now):
            has_manager = bool(HAS_MANAGER_GROUP.search(was) and NAMES_MANAGER.search(was))
            found[path] = has_manager or (is_release_file and not now)
    return found
