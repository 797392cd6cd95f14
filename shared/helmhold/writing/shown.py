"""A plan without its values, which a Hold can store, and from which a run can be taken up again."""

from dataclasses import fields

from pydantic import TypeAdapter

from helmhold.model.base import Json
from helmhold.model.keys import ObjectKey
from helmhold.model.undoing import Displaced, ShownPlan
from helmhold.writing.goals import Goal
from helmhold.writing.plan import Plan

_TYPE = "goal"


def as_shown(plan: Plan, about: ShownPlan) -> ShownPlan:
    displaced = (Displaced(key=ObjectKey.of(obj), uid=obj["metadata"]["uid"]) for obj in plan.displaced)
    contents = {
        "has_work": bool(plan.steps),
        "steps": tuple(step.text for step in plan.writes),
        "lost": dict(plan.lost),
        "conflicts": tuple(plan.conflicts),
        "notes": tuple(plan.notes),
        "unchecked_volumes": tuple(plan.unchecked_volumes),
        "displaced": tuple(dict.fromkeys(displaced)),
        "goals": tuple(map(_stored, plan.goals)),
    }
    return about.model_copy(update=contents)


def promised(shown: ShownPlan) -> list[Goal]:
    """A goal that only a newer version knows still has to exist."""
    kinds = {kind.__name__: kind for kind in Goal.__subclasses__()}
    return [TypeAdapter(kinds.get(each[_TYPE], Goal)).validate_python(each) for each in shown.goals]


def _stored(goal: Goal) -> Json:
    """A field that is kept out of logs has values, so such a goal is stored as the object's existence alone."""
    plain = goal if all(each.repr for each in fields(goal)) else Goal(goal.key)
    stored: Json = TypeAdapter(type(plain)).dump_python(plain, mode="json")
    return stored | {_TYPE: type(plain).__name__}
