"""Work that loses nothing is never refused, and raises no Hold."""

import pytest

from tests.support import objects
from tests.support.table import one_per_helm, only_helm

NEVER = "helmhold.dev/protect=never"


def test_upgrades_that_prune_stateless_objects_and_history(app):
    app.install([*objects.database(), objects.config("old"), objects.hook("pre-upgrade,pre-delete")])
    for _ in range(2):
        app.upgrade([*objects.database(), objects.hook("pre-upgrade,pre-delete")], "--history-max", "2")
    assert app.is_gone(objects.config("old"))
    assert app.history() == [(2, "superseded"), (3, "deployed")]
    assert app.holds() == []


@one_per_helm("most", helm3="1", helm4="2")
def test_pruning_may_take_a_failed_record_that_is_the_newest(app, most):
    app.install()
    app.fail_upgrade()
    app.upgrade(None, "--history-max", most)
    assert app.history() == [(1, "superseded"), (3, "deployed")]
    assert app.holds() == []


@one_per_helm("flags", helm3=(), helm4=("--keep-history",))
def test_stateless_uninstall(app, flags):
    app.install([*objects.stateless(), objects.stateful_set()])
    app.uninstall(*flags)
    assert app.is_gone(objects.service())
    assert app.holds() == []
    assert app.alerts() == []


@only_helm(4)
def test_uninstall_when_the_only_claim_is_kept(app):
    app.install([objects.kept(objects.claim()), objects.service()])
    app.uninstall()
    assert app.live(objects.claim())
    app.kubectl("delete", "pvc", "data")
    assert app.holds() == []


@only_helm(3)
def test_clean_up_of_a_failed_first_install(app):
    assert app.install([*objects.database(), objects.hook(), objects.broken_service()], check=False).returncode
    assert app.live(objects.claim())
    app.uninstall()
    assert app.is_gone(objects.claim())
    assert app.holds() == []
    assert app.alerts() == []


def test_an_atomic_first_install_removes_itself(app):
    assert app.install([*objects.database(), objects.broken_service()], app.atomic, check=False).returncode
    assert app.history() == []
    assert app.is_gone(objects.claim())
    assert app.holds() == []


@pytest.mark.parametrize("how", ["atomic", "cleanup-on-fail"])
def test_clean_up_of_a_failed_upgrades_new_claim(app, how):
    # With no provisioner a claim never becomes ready, and the rollback would wait for it.
    app.install(objects.stateless())
    failing = [*objects.stateless(), objects.claim("new")]
    flags = (app.atomic,) if how == "atomic" else ("--cleanup-on-fail", "--wait")
    result = app.upgrade(failing, *flags, "--timeout", "2s", check=False)
    assert result.returncode
    assert "helmhold" not in result.stderr
    assert app.is_gone(objects.claim("new"))
    assert app.holds() == []


@only_helm(4)
def test_protect_never(app):
    app.install(None, "--labels", NEVER)
    app.uninstall()
    assert app.is_gone(objects.claim())
    assert app.holds() == []


def test_a_held_release_does_not_hold_its_neighbour(rig):
    held = rig.app()
    held.install()
    held.uninstall_is_refused()
    neighbour = rig.app(name="web", namespace=held.namespace)
    neighbour.install([objects.service("web")])
    neighbour.uninstall()
    assert neighbour.is_gone(objects.service("web"))
    held.assert_intact()
