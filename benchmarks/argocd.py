"""How much later a harmless Argo CD sync ends with helmhold."""

import contextlib
import statistics
import time

from benchmarks.harness import DEFAULT_TICK, Figure, cluster, seconds
from tests.argocd import server
from tests.argocd.application import Application, database
from tests.support import objects

ROUNDS = 9


def figures():
    if reason := server.why_it_cannot_run():
        yield Figure("A harmless Argo CD sync", f"not run: {reason}", "", None)
        return
    with contextlib.ExitStack() as stack:
        guarded, bare = rigs = [stack.enter_context(cluster()) for _ in range(2)]
        for rig in rigs:
            server.start(rig)
        guarded.start(env=DEFAULT_TICK)
        apps = [Application(guarded), Application(bare)]
        for app in apps:
            app.deploy()
        # Each round adds a ConfigMap in one sync, and prunes it in the next.
        changes = {"with no prune": [*database(), objects.config("more")], "with a prune": database()}
        took = [{name: [_sync(app, each) for app in apps] for name, each in changes.items()} for _ in range(ROUNDS)]
    for name in changes:
        later = [ours - theirs for ours, theirs in (each[name] for each in took)]
        result = f"{statistics.median(later):.2f} s later; at worst {max(later):.2f} s"
        yield Figure(f"A harmless Argo CD sync {name}", result, "at most 2 s later", max(later) <= 2)


def _sync(app, manifests):
    revision = app.commit(manifests)

    def refresh_and_wait():
        app.refresh()
        while app.status("history")[-1]["revision"] != revision:
            time.sleep(0.02)

    took = seconds(refresh_and_wait)
    app.await_synced(revision)
    return took
