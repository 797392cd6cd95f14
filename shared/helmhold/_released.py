"""Keeps the import paths, names and argument names of helmhold 0.1 working. No other module knows of them."""

import functools
import importlib
import importlib.machinery
import inspect
import operator
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any

# Each row leads from a `module`, a `module:name` or a `module:Class.attribute` of 0.1 to where it is now.
# A name with no row is in its module's new place. Package names leave out "helmhold.".
ALIASES = {
    "adapters.bus": "adapters.queues",
    "adapters.bus:Lane": "adapters.queues:WorkQueue",
    "adapters.console": "alerts.console",
    "adapters.snapshots": "recovery.snapshots",
    "adapters.webhook": "alerts.webhook",
    "managers.flux_values": "managers.flux.values",
    "managers.flux_values:Lookup": "managers.base:Lookup",
    "model.chart": "charts.chart",
    "model.keys": "model.keys",
    "model.keys:HELM_RELEASE": "managers.flux:HELM_RELEASE",
    "model.keys:K3S_CHART": "managers.k3s:K3S_CHART",
    "model.keys:SUMMARY": "managers.sveltos:SUMMARY",
    "model.semver": "charts.semver",
    "model.set_syntax": "charts.set_syntax",
    "model.shapes": "model.shapes",
    "model.shapes:CLUSTERS": "managers.sveltos.changes:CLUSTERS",
    "model.shapes:CLUSTER_SCOPED": "check.pure.kinds:CLUSTER_SCOPED",
    "model.shapes:MANAGER_KINDS": "check.pure.kinds:MANAGER_KINDS",
    "model.shapes:PROFILES": "managers.sveltos.changes:PROFILES",
    "model.shapes:READ_KINDS": "check.pure.kinds:READ_KINDS",
    "model.shapes:shape_problem": "check.pure.kinds:shape_problem",
    "model.values": "charts.values",
    "rules": "",
    "rules.alert": "alerts.pure.alert",
    "rules.alert:consequence": "alerts.pure.consequences:consequence",
    "rules.alert:data_line": "alerts.pure.stakes:data_line",
    "rules.alert:stakes_lines": "alerts.pure.stakes:stakes_lines",
    "rules.answers": "guard.pure.answers",
    "rules.answers:is_controller": "managers.retries:is_controller",
    "rules.answers:reopens": "managers.retries:reopens",
    "rules.auditing": "alerts.pure.auditing",
    "rules.causes": "guard.pure.causes",
    "rules.changes": "check.pure.forecast",
    "rules.changes.flux": "managers.flux.changes",
    "rules.changes.flux_sources": "managers.flux.source_changes",
    "rules.changes.flux_target": "managers.flux.target_changes",
    "rules.changes.flux_values": "managers.flux.value_changes",
    "rules.changes.inputs": "managers.changes.inputs",
    "rules.changes.k3s": "managers.k3s.changes",
    "rules.changes.outcomes": "managers.changes.outcomes",
    "rules.changes.removal": "managers.changes.removal",
    "rules.changes.sides": "managers.changes.sides",
    "rules.changes.sveltos": "managers.sveltos.changes",
    "rules.cleanup": "guard.pure.cleanup",
    "rules.clicks": "alerts.pure.clicks",
    "rules.losses": "releases.pure.losses",
    "rules.losses:holds_data": "model.manifest:holds_data",
    "rules.news": "alerts.pure.updates",
    "rules.news:News": "alerts.pure.updates:AlertUpdate",
    "rules.news:hold_news": "alerts.pure.updates:hold_update",
    "rules.news:notice_news": "alerts.pure.updates:notice_update",
    "rules.news:observed_news": "alerts.pure.updates:observed_update",
    "rules.outcomes": "guard.pure.outcomes",
    "rules.pages": "alerts.pure.pages",
    "rules.ranking": "scan.pure.ranking",
    "rules.rendering": "",
    "rules.rendering.files": "check.pure.files",
    "rules.rendering.kustomize": "check.pure.kustomize",
    "rules.rendering.layout": "check.pure.layout",
    "rules.rendering.patching": "check.pure.patching",
    "rules.rendering.selectors": "model.selectors",
    "rules.rendering.variables": "model.variables",
    "rules.restoring": "recovery.pure.restoring",
    "rules.retention": "recovery.pure.retention",
    "rules.rotation": "adapters.rotation",
    "rules.routes": "alerts.pure.routes",
    "rules.silence": "alerts.pure.silence",
    "rules.silence:silence_news": "alerts.pure.silence:silence_update",
    "rules.slack_blocks": "alerts.pure.slack_blocks",
    "rules.slack_blocks:Message": "model.message:Message",
    "rules.slack_blocks:clip": "model.message:clip",
    "rules.slack_blocks:escaped": "model.message:escaped",
    "rules.slack_messages": "alerts.pure.slack_messages",
    "rules.standing": "releases.pure.state",
    "rules.standing:Standing": "releases.pure.state:ReleaseState",
    "rules.steps": "guard.pure.steps",
    "rules.subchart_alerts": "charts.toggles",
    "rules.subchart_alerts:foreseen": "managers.flux.preview:foreseen",
    "rules.subchart_alerts:foreseen_message": "managers.flux.preview:foreseen_message",
    "rules.subchart_alerts:may_toggle": "managers.flux.preview:may_toggle",
    "rules.subchart_alerts:source_is_current": "managers.flux:source_is_current",
    "rules.subchart_contents": "charts.contents",
    "rules.subchart_states": "managers.flux.subchart_states",
    "rules.subchart_switches": "charts.subcharts",
    "rules.subchart_words": "charts.words",
    "rules.subcharts": "managers.flux.subchart_findings",
    "rules.targets": "alerts.pure.targets",
    "rules.verdict": "guard.pure.approvals",
    "rules.verdict:Action": "guard.pure.attempt:Action",
    "rules.verdict:Attempt": "guard.pure.attempt:Attempt",
    "rules.verdict:Verdict": "guard.pure.attempt:Verdict",
    "rules.verdict:harmless": "guard.pure.rules:harmless",
    "rules.verdict:verdict": "guard.pure.rules:verdict",
    "rules.weaknesses": "scan.pure.weaknesses",
    "server.placement": "server.placement",
    "server.placement:Alone": "server.placement:Alone",
    "server.placement:Placement": "server.placement:Placement",
    "server.placement:Replica": "server.placement:Replica",
    "stages": "",
    "stages.answering": "guard.answering",
    "stages.approve": "alerts.approve",
    "stages.check": "check.run",
    "stages.check.charts": "check.charts",
    "stages.check.live": "check.live",
    "stages.check.sources": "check.sources",
    "stages.checkup": "guard.doctor",
    "stages.classify": "guard.pure.classify",
    "stages.forward": "guard.forward",
    "stages.gate": "guard.gate",
    "stages.gate:PROBE_ANSWER": "guard.gate.review:PROBE_ANSWER",
    "stages.gate.at_managers": "",
    "stages.gate.at_managers:answer": "_released:_answer_at_manager",
    "stages.gate.at_objects": "",
    "stages.gate.at_objects:answer": "_released:_answer_at_object",
    "stages.gate.at_storage": "",
    "stages.gate.at_storage:answer": "_released:_answer_at_storage",
    "stages.gate.review": "guard.gate.review",
    "stages.gate.review:refusal": "guard.pure.refusals:refusal",
    "stages.gate.review:Review.decide": "_released:_decide",
    "stages.gate.review:Review.judge": "_released:_judge",
    "stages.gate.review:Review.survey": "reader",
    "stages.notify": "alerts.notify",
    "stages.notify.attempts": "alerts.notify.attempts",
    "stages.notify.board": "alerts.notify.folding",
    "stages.notify.board:Board": "alerts.notify.folding:Sync",
    "stages.notify.heartbeats": "alerts.notify.heartbeats",
    "stages.notify.once": "alerts.notify.once",
    "stages.notify.poster": "alerts.notify.poster",
    "stages.notify.slack": "alerts.notify.slack",
    "stages.notify.state": "alerts.notify.state",
    "stages.notify.state:TURNS": "alerts.notify.state:LOCKS",
    "stages.notify.turns": "alerts.notify.locks",
    "stages.notify.turns:Turn": "alerts.notify.locks:Lock",
    "stages.notify.turns:take_turn": "alerts.notify.locks:take_lock",
    "stages.remediate": "guard.remediate",
    "stages.remediate.hold_facts": "guard.remediate.hold_facts",
    "stages.remediate.hold_loop": "guard.remediate.hold_loop",
    "stages.remediate.managers": "guard.remediate.managers",
    "stages.remediate.releases": "guard.remediate.releases",
    "stages.remediate.snapshotting": "recovery.snapshotting",
    "stages.remediate.subcharts": "guard.remediate.subcharts",
    "stages.restore": "recovery.restore",
    "stages.restore:as_new": "recovery.pure.restoring:as_new",
    "stages.scan": "scan.run",
    "stages.scan.inventory": "scan.inventory",
    "stages.survey": "",
    "stages.survey.attempts": "guard.attempts.releases",
    "stages.survey.attempts:FRESH_CLEANUP": "guard.pure.rules:FRESH_CLEANUP",
    "stages.survey.attempts:NAMESPACE_GOING": "guard.pure.rules:NAMESPACE_GOING",
    "stages.survey.attempts:is_fresh_leftover": "guard.attempts.upgrades:is_fresh_leftover",
    "stages.survey.attempts:strongest": "releases.pure.state:strongest",
    "stages.survey.attempts:upgrade_attempt": "guard.attempts.upgrades:upgrade_attempt",
    "stages.survey.deletions": "guard.attempts.deletions",
    "stages.survey.directory": "releases.directory",
    "stages.survey.owners": "releases.owners",
    "stages.survey.releases": "releases.reader",
    "stages.survey.releases:Site": "releases.reader:GuardedCluster",
    "stages.survey.releases:Survey": "releases.reader:ClusterReader",
    "stages.survey.releases:Survey.routine_standing": "routine_state",
    "stages.survey.releases:Survey.site": "cluster",
    "stages.survey.releases:Survey.standing": "state",
    "stages.survey.releases:Survey.standings_of": "states_of",
    "stages.survey.requests": "guard.attempts.requests",
    "stages.survey.stakes": "releases.stakes",
    "stages.survey.stakes:defined_kind": "releases.data:defined_kind",
    "stages.survey.stakes:live_objects": "releases.data:live_objects",
    "stages.switches": "guard.pure.overrides",
    "stages.switches:Switches": "guard.pure.overrides:OverrideTracker",
    "stages.teardown": "guard.teardown",
    "wiring.parts": "wiring.parts",
    "wiring.parts:registered_site": "wiring.parts:registered_cluster",
    "wiring.parts:site": "wiring.parts:guarded_cluster",
}
# Arguments are named after their types, so those of a renamed type had another name too.
ARGUMENTS = {
    ("reader", "ClusterReader"): "survey",
    ("cluster", "GuardedCluster"): "site",
    ("state", "ReleaseState"): "standing",
    ("update", "AlertUpdate"): "news",
}

_PREFIX = "helmhold."


def _answer_at_manager(review: Any) -> Any:
    return review.answer()


def _answer_at_object(review: Any, after_refusal: bool) -> Any:
    return review.answer(after_refusal)


def _answer_at_storage(review: Any, head: Any) -> Any:
    return review.answer()


def _judge(self: Any, attempt: Any) -> Any:
    return _resolve("guard.pure.rules:verdict")(attempt, self.holds.related_to(attempt.case), self.reader.now)


def _decide(self: Any, attempt: Any) -> Any:
    found = _judge(self, attempt)
    return self.hold(attempt.case) if found.action == "hold" else self.let_pass(attempt, found)


def _resolve(target: str) -> Any:
    module, _, name = target.partition(":")
    found = importlib.import_module(_PREFIX + module)
    return getattr(found, name) if name else found


def _with_old_arguments(function: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(function)
    typed = ((each.name, getattr(each.annotation, "__name__", "")) for each in signature.parameters.values())
    if not (old := {name: ARGUMENTS[name, kind] for name, kind in typed if (name, kind) in ARGUMENTS}):
        return function
    new = {was: name for name, was in old.items()}

    @functools.wraps(function)
    def call(*args: Any, **keywords: Any) -> Any:
        return function(*args, **{new.get(name, name): value for name, value in keywords.items()})

    parameters = [each.replace(name=old.get(each.name, each.name)) for each in signature.parameters.values()]
    call.__dict__["__signature__"] = signature.replace(parameters=parameters)
    return call


def _old_attributes(cls: type) -> Iterator[tuple[str, str]]:
    for old, new in ALIASES.items():
        module, _, name = old.partition(":")
        owner, _, attribute = name.partition(".")
        if attribute and ALIASES.get(f"{module}:{owner}", f":{owner}").endswith(f":{cls.__name__}"):
            yield attribute, new


@functools.cache
def _adapt_class(cls: type) -> None:
    """The class itself is changed, because instances that today's code makes must have the old names too."""
    for each in (each for each in cls.__mro__ if each.__module__.startswith(_PREFIX)):
        for name, member in list(vars(each).items()):
            if inspect.isfunction(member) and (adapted := _with_old_arguments(member)) is not member:
                setattr(each, name, adapted)
        for old, new in _old_attributes(each):
            if ":" in new:
                setattr(each, old, _resolve(new))
            else:
                setattr(each, old, getattr(each, new, None) or property(operator.attrgetter(new)))


def _adapted(value: Any) -> Any:
    if isinstance(value, type):
        _adapt_class(value)
    return _with_old_arguments(value) if inspect.isfunction(value) else value


class _OldModule(ModuleType):
    """Looks up whatever it lacks in the table. It also stands in for a module that has moved."""

    def __getattr__(self, name: str) -> Any:
        old = self.__name__.removeprefix(_PREFIX)
        if f"{old}.{name}" in ALIASES:
            return _resolve(f"{old}.{name}")
        if target := ALIASES.get(f"{old}:{name}"):
            return _adapted(_resolve(target))
        if name == "__all__":
            renamed = (key.partition(":")[2] for key in ALIASES if key.startswith(f"{old}:"))
            return [each for each in (*vars(self._moved_to() or self), *renamed) if re.fullmatch(r"[A-Za-z]\w*", each)]
        if not name.startswith("__") and (moved := self._moved_to()):
            return _adapted(getattr(moved, name))
        raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        """A patch has to reach the module whose code runs."""
        is_own = name.startswith("__") or isinstance(value, _OldModule)
        if not is_own and (place := self._place_of(name)):
            vars(self).setdefault("__unpatched__", {}).setdefault(name, []).append(getattr(*place, None))
            setattr(*place, value)
        else:
            super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        """This is how mock and pytest undo the patch of a name that they did not find in the module itself."""
        if (earlier := vars(self).get("__unpatched__", {}).get(name)) and (place := self._place_of(name)):
            setattr(*place, earlier.pop())
        else:
            super().__delattr__(name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.__all__]

    def _place_of(self, name: str) -> tuple[ModuleType, str] | None:
        old = f"{self.__name__.removeprefix(_PREFIX)}:{name}"
        if ALIASES.get(old, old) != old:
            module, _, new = ALIASES[old].partition(":")
            return _resolve(module), new
        return (moved, name) if (moved := self._moved_to()) else None

    def _moved_to(self) -> Any:
        old = self.__name__.removeprefix(_PREFIX)
        return _resolve(ALIASES[old]) if ALIASES[old] not in ("", old) else None


class _Importer:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        old = name.removeprefix(_PREFIX)
        if old == name or old not in ALIASES:
            return None
        if ALIASES[old] != old:
            return importlib.machinery.ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        if spec and spec.origin:
            spec.loader = _SourceWithOldNames(name, spec.origin)
        return spec

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> ModuleType:
        return _OldModule(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """A module that has moved has no code of its own."""


class _SourceWithOldNames(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        module.__class__ = _OldModule
        for old, new in ALIASES.items():
            # A row that leads to itself names a class that has stayed, but whose methods' arguments were renamed.
            if old == new and old.startswith(f"{module.__name__.removeprefix(_PREFIX)}:"):
                _adapt_class(getattr(module, old.partition(":")[2]))


def install() -> None:
    sys.meta_path.insert(0, _Importer())
