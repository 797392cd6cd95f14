"""notify against the Slack stand-in, on a clock that the test moves."""

import contextlib
import shutil
from datetime import timedelta

from helmhold.model.base import utc_now
from helmhold.model.case import ObjectRef, Operation, Rule
from helmhold.model.decision import Decision
from helmhold.model.events import Event, HoldReport, Tick
from helmhold.model.hold_status import Outcome, Pause
from helmhold.settings import load_settings
from helmhold.wiring import alerts
from tests.support import builders

FLUX = "system:serviceaccount:flux-system:kustomize-controller"
SECURED = {"pause": Pause.NOT_NEEDED, "snapshot": "snapshot-1", "page_after_seconds": 0}


class Desk:
    def __init__(self, slack, store, monkeypatch):
        self.now = utc_now()
        self.store = store
        self._monkeypatch = monkeypatch
        slack.rates.clock = lambda: self.now.timestamp()
        self.configure(**slack.env)

    def configure(self, **variables):
        for name, value in variables.items():
            self._monkeypatch.setenv(name, value)
        self.notifier = self.another_process()

    def another_process(self):
        return alerts.notifier(load_settings(store=str(self.store)), lambda: self.now)

    def wait(self, **span):
        self.now += timedelta(**span)

    def report(self, *holds):
        for hold in holds:
            assert self.notifier.handle(Event(hold.spec.cluster, HoldReport(hold=hold), time=self.now)) == []

    def tick(self, *clusters):
        for cluster in clusters:
            self.notifier.handle(Event(cluster, Tick(at=self.now)))

    def stored(self):
        return [path for path in self.store.rglob("*") if path.is_file()]


@contextlib.contextmanager
def store_down(desk):
    aside = desk.store.rename(desk.store.with_name("aside"))
    desk.store.write_text("not a folder")
    yield
    desk.store.unlink()
    shutil.move(aside, desk.store)


def waiting(cluster="prod", status=SECURED, **case):
    hold = builders.hold(builders.case(cluster=cluster, **case), answer=None, status=status)
    return hold.model_copy(update={"uid": f"{cluster}/{hold.id}", "resource_version": "10", "created": utc_now()})


def manager(name="db"):
    return ObjectRef(group="helm.toolkit.fluxcd.io", kind="HelmRelease", namespace="shop", name=name, uid=name)


def retargeted(cluster="prod", **case):
    usual = {"rule": Rule.STORAGE_NAMESPACE_CHANGED, "requester": FLUX, "target": "other/shop/db"}
    usual |= {"release": builders.release(manager=manager()), "fix": "Set storageNamespace back to shop."}
    return waiting(cluster, SECURED | {"pause": Pause.OURS}, **usual | case)


def pruned(name, cluster="prod"):
    release = builders.release(name, manager=manager(name))
    case = {"rule": Rule.MANAGER_DELETED, "operation": Operation.DELETE, "requester": FLUX, "deleted": manager(name)}
    return waiting(cluster, release=release, stakes=builders.claims(f"{name}-data"), **case)


def rewritten(hold, status=None, **spec):
    """The Hold after one more write."""
    return hold.model_copy(
        update={
            "resource_version": str(int(hold.resource_version) + 1),
            "spec": hold.spec.model_copy(update=spec),
            "stored_status": hold.stored_status.model_copy(update=status),
        }
    )


def answered(hold, answer, via="cli"):
    return rewritten(hold, decision=Decision(answer=answer, by="on-call", via=via, at=utc_now()))


def ended(hold, state="done", at=None, **outcome):
    return rewritten(
        hold, {"outcome": Outcome(state=state, at=at or utc_now(), reason="the release is uninstalled", **outcome)}
    )


def fleet(size):
    return [retargeted(f"edge-europe-west1-{number:04}") for number in range(size)]
