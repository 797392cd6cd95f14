"""Sees a plan through that a person has confirmed: a command in one go, and remediate a round at a time."""

import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from http import HTTPStatus

from helmhold.adapters.kubernetes import ApiError, Conflict, Kube
from helmhold.model.base import Json, digest
from helmhold.model.errors import HelmholdError, Refused
from helmhold.model.keys import CLAIM, Kind, ObjectKey
from helmhold.model.undoing import RunMemory, with_what_changed
from helmhold.writing.executor import Executor
from helmhold.writing.goals import Ready
from helmhold.writing.plan import Plan, beyond
from helmhold.writing.steps import Await, AwaitRunning, Change, Create, Step

_FIRST_PAUSE_SECONDS = 0.05
_WORTH_MENTIONING_SECONDS = 3


@dataclass(frozen=True)
class Standstill:
    """Why a round could go no further."""

    awaited: str
    # For how long nothing has changed.
    seconds: float
    # It waits for a program, which can need the other releases of the same operation.
    lets_others_go_first: bool = False

    def pause(self) -> None:
        time.sleep(min(max(self.seconds, 0), 1) / 2 + _FIRST_PAUSE_SECONDS)


class Run:
    """Each round plans afresh from the cluster, and takes steps up to the first wait."""

    def __init__(
        self,
        kube: Kube,
        confirmed: Plan,
        plan_again: Callable[[Collection[ObjectKey]], Plan],
        set_aside: Callable[[Sequence[Json]], None],
        tell: Callable[[str], None],
        memory: RunMemory | None = None,
        quote: Callable[[HelmholdError], str] = str,
    ) -> None:
        """`plan_again` is given the objects that the cluster has refused. `set_aside` saves what is to be displaced.

        `quote` words an error of the API server, which can repeat a part of the object.
        """
        memory = memory or RunMemory()
        self._now = kube.now
        self._executor = Executor(kube)
        self._confirmed = confirmed
        self._plan_again = plan_again
        self._set_aside = set_aside
        self._tell = tell
        self._quote = quote
        self._saved = set(memory.saved)
        self._taken = set(memory.taken)
        self._awaited = set(memory.awaited)
        self._refused = dict(memory.refused)
        self._may_have_written = memory.may_have_written
        self._progressed_at = memory.progressed_at

    @property
    def memory(self) -> RunMemory:
        return RunMemory(
            saved=tuple(sorted(self._saved)),
            taken=tuple(sorted(self._taken)),
            awaited=tuple(sorted(self._awaited)),
            refused=tuple(self._refused.items()),
            may_have_written=self._may_have_written,
            progressed_at=self._progressed_at,
        )

    @property
    def has_written(self) -> bool:
        """Also if a write failed in a way that leaves open whether it was stored."""
        return self._may_have_written

    def see_through(self) -> list[str]:
        """Returns a sentence for each way in which the result falls short. With none, it is done."""
        return self._rounds_until(lambda _: False) or []

    def write_all(self) -> list[str] | None:
        """As `see_through`, but it returns None as soon as it is waiting for a program."""
        return self._rounds_until(lambda standstill: standstill.lets_others_go_first)

    def _rounds_until(self, makes_way: Callable[[Standstill], bool]) -> list[str] | None:
        told = set[str]()
        while isinstance(result := self.take_round(), Standstill):
            if makes_way(result):
                return None
            if result.seconds > _WORTH_MENTIONING_SECONDS and result.awaited not in told:
                told.add(result.awaited)
                self._tell(f"Waiting for {result.awaited}.")
            result.pause()
        return result

    def take_round(self) -> Standstill | list[str]:
        """What it is waiting for or, once the run has ended, how the result falls short."""
        plan, taken_before = self._plan_again(self._refused.keys()), len(self._taken)
        if surprises := self._surprises(plan):
            return self._checked(surprises)
        # A Hold cannot store the values that a Secret must have, and a rewind's volumes get their names on the way.
        self._confirmed.goals += [goal for goal in plan.goals if goal not in self._confirmed.goals]
        try:
            awaited = self._take_until_a_wait(plan)
        except Refused as error:
            return self._checked([str(error)])
        if not awaited:
            # A precondition covers one object. Only another look shows what has got in the way beside it.
            return self._checked(self._surprises(self._plan_again(self._refused.keys())))
        now, wait = self._now(), _short(awaited.text)
        if not self._progressed_at or len(self._taken) > taken_before or wait not in self._awaited:
            self._progressed_at = now
        self._awaited.add(wait)
        waited = (now - self._progressed_at).total_seconds()
        is_for_a_program = isinstance(awaited, AwaitRunning)
        if waited <= awaited.patience:
            return Standstill(awaited.text, waited, is_for_a_program)
        # Even a run that has written nothing has to say what is not Ready, and what to do.
        unready = self._executor.check([goal for goal in plan.goals if is_for_a_program and isinstance(goal, Ready)])
        found = self._checked([f"Gave up waiting for {awaited.text}."])
        return list(dict.fromkeys((*found, *(f"{clause}." for clause in unready))))

    def _checked(self, stopped: list[str]) -> list[str]:
        """`stopped` says why the run ended early, if it did."""
        if stopped and not self.has_written:
            return stopped
        lacking = [f"{clause}." for clause in self._executor.check(self._confirmed.goals)]
        return [*stopped, *self._refused.values(), *lacking]

    def _surprises(self, plan: Plan) -> list[str]:
        worse = beyond(self._confirmed, plan)
        return ["The cluster has changed since the plan was shown.", *worse] if worse else []

    def _take_until_a_wait(self, plan: Plan) -> Await | None:
        """What it is waiting for, or None once every step has been taken."""
        self._save(plan.displaced)
        for step in plan.steps:
            if isinstance(step, Await):
                return step
            try:
                self._take(step)
            except Conflict:
                return Await(f"a quiet moment to {step.text}")
            except (ApiError, Refused) as error:
                if _is_claim_over_quota(step, error):
                    return Await(f"room in the namespace's quota to {step.text}")
                # One object that the cluster refuses must not keep back the others. But going on without a volume,
                # say, would start the release on an empty one.
                failure = f"Could not {step.text}: {self._quote(error)}"
                if not step.may_fail or not isinstance(step, Create | Change):
                    raise Refused(failure) from None
                self._refused[ObjectKey.of(step.body if isinstance(step, Create) else step.seen)] = failure
        return None

    def _take(self, step: Step) -> None:
        # A Job that cleans itself up must not be run over and over.
        if isinstance(step, Create) and _short(step.text) in self._taken:
            raise Refused("it was created, and has been deleted again")
        had_written, self._may_have_written = self._may_have_written, True
        try:
            self._executor.take(step)
        except ApiError as error:
            # After a timeout or a server's error, the write may have been stored all the same.
            if HTTPStatus.BAD_REQUEST <= error.code < HTTPStatus.INTERNAL_SERVER_ERROR:
                self._may_have_written = had_written
            raise
        self._taken.add(_short(step.text))

    def _save(self, displaced: Sequence[Json]) -> None:
        """A claim's data is on its volume, so only another kind is saved again when it has changed."""
        versions = {
            f"{obj['metadata']['uid']}/{'' if Kind.of(obj) == CLAIM else obj['metadata']['resourceVersion']}"
            for obj in displaced
        }
        if not versions <= self._saved:
            self._set_aside(displaced)
            self._saved |= versions


def _is_claim_over_quota(step: Step, error: HelmholdError) -> bool:
    """A quota goes on counting a claim for a moment after it has gone."""
    return isinstance(step, Create) and Kind.of(step.body) == CLAIM and "exceeded quota" in str(error)


def _short(text: str) -> str:
    return digest(text, length=12)


def shortfalls_of(runs: Sequence[Run], on_written: Callable[[int, list[str]], None] | None = None) -> list[str]:
    """Sees each run through. What one of them says about the cluster has to be true of all of them."""
    found: list[str] = []

    def end(number: int, own: list[str]) -> None:
        if on_written and runs[number].has_written:
            on_written(number, own)
        found.extend(own)

    # An application does not become Ready before its database is back, whichever of the two comes first.
    starting = []
    for number, run in enumerate(runs):
        if (own := run.write_all()) is None:
            starting.append(number)
        else:
            end(number, own)
    for number in starting:
        end(number, runs[number].see_through())
    return with_what_changed(found, any(run.has_written for run in runs))
