"""A watch that loses its place lists again, and must still report what was deleted meanwhile."""

import threading

from helmhold.adapters.kubeconfig import connect
from helmhold.adapters.kubernetes import ApiError, Kube
from helmhold.adapters.watch import Watched, Watcher
from helmhold.model.keys import CONFIG_MAP, ObjectKey
from helmhold.model.patches import merged
from tests.support import objects


def test_a_relist_reports_the_deletions_of_the_gap(rig):
    app, seen, stop = rig.app(), [], threading.Event()
    configs = {name: objects.within(app.namespace, objects.config(name)) for name in ("stays", "goes", "replaced")}
    rig.apply(*(merged(each, {"metadata": {"labels": {"watched": app.namespace}}}) for each in configs.values()))

    class LosesItsPlace(Kube):
        def watch(self, *_):
            if len(seen) > len(configs):
                stop.set()
                return []
            for name in ("goes", "replaced"):
                self.delete(ObjectKey.of(configs[name]))
            self.create(merged(configs["replaced"], {"metadata": {"labels": {"watched": app.namespace}}}))
            raise ApiError(410, "too old resource version")

    watched = Watched(
        CONFIG_MAP, lambda change, obj: seen.append((change, obj["metadata"]["name"])), f"watched={app.namespace}"
    )
    Watcher(LosesItsPlace(connect(kubeconfig=str(rig.sandbox.kubeconfig))), watched, stop).run()

    assert seen[len(configs) :] == [
        ("DELETED", "replaced"),
        ("LISTED", "replaced"),
        ("LISTED", "stays"),
        ("DELETED", "goes"),
    ]
