"""What a migration's plan has to take into account when the new release is installed already, by a twin."""

import base64
from collections.abc import Iterable, Mapping, Sequence

from helmhold.migrate.plan import makes, pods_in_the_way
from helmhold.model.base import Json, dig_as
from helmhold.model.keys import CLAIM, SECRET, ObjectKey
from helmhold.model.migration import ClaimMove, Destination, MigrationPlan, Outline, Part
from helmhold.model.record import Record
from helmhold.model.text import listed
from helmhold.writing.bodies import is_owned_by


def with_displaced(plan: MigrationPlan, twin: Outline) -> MigrationPlan:
    """It names claim templates and not claims, because the twin can make more of those until it is stopped."""
    staying = {*plan.adopt, *(move.old for move in plan.claims)}
    parts = (Part(key=part.key, template=part.template) for part in twin.claims if part.key not in staying)
    return plan.model_copy(update={"displaced": tuple(parts)})


def is_twins(plan: MigrationPlan, to: Destination, obj: Json) -> bool:
    """Whether it goes with the twin's release. Flux lets a twin take over the old release's objects, claims too."""
    key = ObjectKey.of(obj)
    if plan.displaced is None:
        return False
    if key.group_kind != CLAIM:
        return key in plan.remove_on_failure and is_owned_by(obj, to.name, to.namespace)
    volume = dig_as(str, obj, "spec", "volumeName")
    has_the_data = any(volume == move.volume for move in plan.claims)
    return not has_the_data and any(makes(part, key) for part in plan.displaced)


def pods_on_twins_claims(plan: MigrationPlan, claims: Iterable[ObjectKey], pods: Sequence[Json]) -> list[ObjectKey]:
    """Those that would keep one of these claims from going."""
    leaving = tuple(ClaimMove(old=key, new=key, uid="", volume="") for key in claims)
    return pods_in_the_way(MigrationPlan(in_place=False, claims=leaving, remove=plan.remove_on_failure), pods)


def overwritten_secrets(plan: MigrationPlan, old: Record, twin: Record, live: Mapping[ObjectKey, Json]) -> list[str]:
    """A Secret whose name does not change is shared. Carrying over the twin's password would lock the old data."""
    before, after, found = _rendered_secrets(old), _rendered_secrets(twin), []
    for key in (move.old for move in plan.secrets if move.old in after):
        now = dig_as(dict, live.get(key), "data") or {}
        lost = [name for name, value in before.get(key, {}).items() if value != now.get(name) == after[key].get(name)]
        if lost:
            found.append(
                f"The new release has overwritten {listed(sorted(lost))} in {key}, which both releases have. "
                "Put the old values back first: `helmhold snapshots --secrets` lists the saved ones."
            )
    return found


def _rendered_secrets(record: Record) -> dict[ObjectKey, Json]:
    found = {}
    for body in record.manifest.bodies({SECRET}):
        key, plain = ObjectKey.of(body), dig_as(dict, body, "stringData") or {}
        encoded = {name: base64.b64encode(str(text).encode()).decode() for name, text in plain.items()}
        values = (dig_as(dict, body, "data") or {}) | encoded
        found[ObjectKey.at(SECRET, key.name, key.namespace or record.namespace)] = values
    return found
