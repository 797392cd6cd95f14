"""What a request costs while the uninstalls of other releases wait for an answer."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from benchmarks.harness import (
    DEFAULT_TICK,
    Figure,
    add_config_maps,
    add_releases,
    await_rest,
    cluster,
    generated_record,
    place,
    start_standby,
)
from benchmarks.load import deletes_in_turn
from helmhold.adapters.hold_directory import HoldDirectory
from helmhold.adapters.hold_opening import HoldOpener
from helmhold.adapters.holds import Holds
from helmhold.model.keys import ObjectKey
from helmhold.model.names import ADMITTED
from helmhold.model.patches import merged
from helmhold.model.record import Status, with_status
from helmhold.model.text import span_of
from tests.support import builders, objects

WAITING = (70, 1000)
_MOST = 1.2
_ROUNDS, _REQUESTS = 41, 20


def figures():
    """Two clusters differ only in their Holds. They take turns, so that the machine's moods hit both alike."""
    with cluster() as rig, cluster() as without:
        (model, deletes), _ = _prepared(rig), _prepared(without)
        for start, count in zip((0, *WAITING), WAITING, strict=False):
            _refuse_uninstalls(rig, model, range(start, count))
            await_rest(rig)
            for what, paths in deletes.items():
                rounds = [(_median(rig, paths), _median(without, paths)) for _ in range(_ROUNDS)]
                took, usual = (statistics.median(column) for column in zip(*rounds, strict=True))
                result = f"{took / usual:.2f}x ({took * 1000:.1f} ms, {usual * 1000:.1f} ms)"
                measure = f"{what} with {count:,} waiting Holds, over one with none"
                yield Figure(measure, result, f"at most {_MOST}x", took / usual <= _MOST)


def _prepared(rig):
    model, spare = _real_hold(rig), range(max(WAITING), max(WAITING) + 20)
    add_releases(rig, range(spare.stop))
    namespace, _ = place(spare[-1])
    rig.apply(*(objects.within(namespace, each) for each in (objects.claim("scratch"), objects.config("scratch"))))
    deletes = {
        "A delete by an uninstall": _being_uninstalled(rig, spare[:10]),
        "A delete by hand": add_config_maps(rig, spare[10:]),
        "The delete of a claim": [f"/api/v1/namespaces/{namespace}/persistentvolumeclaims/scratch"],
        "A delete that skips the gate": [f"/api/v1/namespaces/{namespace}/configmaps/scratch"],
    }
    start_standby(rig)
    return model, deletes


def _real_hold(rig):
    """The others are made in its image, because it would take many minutes to refuse and secure each."""
    rig.start(env=DEFAULT_TICK)
    app = rig.app()
    app.install()
    app.uninstall_is_refused()
    hold = Holds(rig.kube).get(app.hold()["id"])
    rig.tidy()
    return hold


def _being_uninstalled(rig, numbers):
    for number in numbers:
        mark = with_status(generated_record(number, 1, "deployed"), Status.UNINSTALLING, "")
        rig.kube.replace(merged(mark, {"metadata": {"annotations": {ADMITTED: ""}}}))
    return add_config_maps(rig, numbers)


def _refuse_uninstalls(rig, model, numbers):
    holds = Holds(rig.kube, HoldDirectory())
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: _refuse_uninstall(rig, holds, model, number), numbers))
    # A replica lists the Holds for each request until its watch has caught up, which takes up to 4 s.
    time.sleep(5)


def _refuse_uninstall(rig, holds, model, number):
    (namespace, name), spec = place(number), model.spec
    record = rig.kube.metadata(ObjectKey.of(generated_record(number, 1, "deployed", noise=0)))["metadata"]["uid"]
    release = builders.release(name, namespace=namespace, storage_namespace=namespace, records=(record,))
    data = [
        each.model_copy(update={"key": each.key.model_copy(update={"namespace": namespace})})
        for each in spec.stakes.data
    ]
    case = spec.cases[0].model_copy(
        update={"release": release, "stakes": spec.stakes.model_copy(update={"data": tuple(data)})}
    )
    refusal = spec.last_refusal.model_copy(update={"record": record})
    holds.set_status(
        HoldOpener(holds).open(case, refusal, span_of(spec.approval_seconds), reach={namespace}), model.status
    )


def _median(rig, paths):
    run = deletes_in_turn(rig, (paths * _REQUESTS)[:_REQUESTS])
    assert not run.failed
    return run.p50
