"""For each rule of the gate, the situations in which it decides and those in which it nearly does. No cluster."""

import ast
import inspect
from dataclasses import dataclass, replace
from datetime import timedelta

import pytest

from helmhold.gate import rules, syncing, verdict
from helmhold.gate.facts import RequestType
from helmhold.gate.routine import Circumstances, Occasion
from helmhold.gate.rulings import Admit, AnswerProbe, AwaitUnpause, NoteOutline, OpenHold, Refuse
from helmhold.managers.applier import Sync
from helmhold.managers.base import object_ref
from helmhold.managers.flux import Flux
from helmhold.model.case import Operation, Rule
from helmhold.model.decision import Answer
from helmhold.model.keys import CLAIM, Kind, ObjectKey
from helmhold.model.migration import Migration, MigrationPlan, Phase
from helmhold.model.names import ADMITTED, CARRIED, PAUSED, PROBE, REQUESTED_BY
from helmhold.model.patches import apply_merge_patch
from helmhold.model.policy import Mode
from helmhold.model.stakes import DataObject, Stakes
from tests.gate.situation import Situation, attempt, create, delete, history, live, record, refused, unseen, update
from tests.managers import test_argocd as argo
from tests.managers.test_flux import STATUS, helm_release
from tests.support import objects
from tests.support.builders import NOW, case, claims, deletion, hold, release
from tests.support.quorums import TWO, yes
from tests.support.table import situations

LONG_AGO = NOW - timedelta(hours=2)

DATA, SERVICE, STORE = live(objects.claim()), live(objects.service()), live(objects.stateful_set())
HOOK, VOLUME = live(objects.hook()), objects.volume("disk")
PROBING = apply_merge_patch(SERVICE, {"metadata": {"labels": {PROBE: "true"}}})
MOVED = apply_merge_patch(live(objects.password()), {"metadata": {"labels": {CARRIED: "true"}}})

STATELESS = case(stakes=Stakes(other_objects=3))
EMPTY = case(stakes=Stakes())
GROWN = case(stakes=claims("data", "logs"))
HOOKED = case(stakes=Stakes(delete_hooks=("Job drop",)))
DROPS_CLAIM = case(operation=Operation.UPGRADE)
CLAIM_DELETED = deletion(Rule.DATA_DELETED, CLAIM, "data")
RENAMED = case(rule=Rule.RELEASE_NAME_CHANGED, target="shop/shop/other")
PRUNE = case(rule=Rule.SYNC_DROPS_DATA, operation=Operation.UPGRADE, target="prune")

RUNNING = history("deployed")
UPGRADED = history("superseded", "deployed")
MARK = update(record(1, "deployed"), record(1, "uninstalling"))
SUPERSEDE = update(record(1, "deployed"), record(1, "superseded"))
INSTALL = create(record(1, "pending-install"))
UPGRADE = create(record(2, "pending-upgrade"))
PURGE_OLD, PURGE_LAST = delete(record(1, "superseded")), delete(record(1, "deployed"))

MANAGER = live(helm_release({}, STATUS))
RENAME = {"spec": {"releaseName": "other"}}
SUSPEND = {"spec": {"suspend": True}}
MISMATCHED = apply_merge_patch(MANAGER, RENAME)
OURS = apply_merge_patch(MANAGER, Flux.pause.patch(MANAGER, "shop/db", "dana"))
_OWNS_SUSPEND = {"manager": "git", "operation": "Apply", "fieldsV1": {"f:spec": {"f:suspend": {}}}}
APPLIES_SUSPEND = {"metadata": {"managedFields": [_OWNS_SUSPEND]}}
MANAGED = release(manager=object_ref(MANAGER))
MANAGER_DELETED = deletion(Rule.MANAGER_DELETED, Flux.kind, "db", release=MANAGED)


def edit(obj, patch, **more):
    return update(obj, apply_merge_patch(obj, patch), **more)


def rename(risk=None, of=MANAGER, **facts):
    return Situation(edit(of, RENAME), risk_attempts=(risk or attempt(RENAMED),), **facts)


def uninstall(what=None, *holds, **flags):
    return Situation(MARK, replace(what or attempt(), **flags), holds, RUNNING)


def sync(*patches, loss=None, holds=()):
    app = argo.application(*patches)
    return Situation(update(app, app), risk_attempts=(loss,) if loss else (), holds=holds)


def sync_starts(has_guarded_data):
    return Situation(edit(argo.application(), argo.started()), has_guarded_data=has_guarded_data)


def migration(phase):
    plan = MigrationPlan(in_place=False, remove=(ObjectKey.of(SERVICE),))
    to = {"name": "other", "namespace": "shop", "storage_namespace": "shop"}
    status = {"migration": Migration(request="1", phase=phase, since=NOW, to=to, revision=1, plan=plan)}
    return hold(RENAMED, Answer.MIGRATE, status=status)


def replacement(uid="object-1", quorums=None, **more):
    stakes = Stakes(data=(DataObject(key=ObjectKey.of(DATA), uid=uid),))
    return hold(case(operation=Operation.REPLACE, stakes=stakes, quorums=quorums), **more)


def delete_claim(plan, **protection):
    return Situation(delete(DATA), attempt(CLAIM_DELETED, **protection), holds_that_delete=(plan,))


@dataclass
class Row:
    facts: Situation
    ruling: type
    # Set where the table's rule must not decide: the rule that does.
    instead: str = ""


def during_a_move(request, phase=Phase.MOVING, ago=timedelta()):
    return Situation(request, refused_uninstalls=(refused(when=NOW - ago),), holds_that_delete=(migration(phase),))


# The rules are in the order of rules.py, and then of syncing.py and verdict.py.
TABLES = {
    "part-of-approved-plan": {
        "a migration deletes an old object": Row(during_a_move(delete(SERVICE, preconditions={})), Admit),
        "Helm carries on after its refused mark": Row(
            during_a_move(delete(SERVICE)), Refuse, "part-of-refused-uninstall"
        ),
        "somebody else makes the migration's delete": Row(during_a_move(delete(SERVICE, user="other")), Admit),
        "the mark was refused minutes ago": Row(during_a_move(delete(SERVICE), ago=timedelta(minutes=2)), Admit),
        "a migration deletes the old record": Row(
            Situation(PURGE_LAST, attempt(), history=RUNNING, holds_that_delete=(migration(Phase.MOVING),)), Admit
        ),
        "--replace deletes the claim that it showed": Row(delete_claim(replacement()), Admit),
        "--replace has the two yeses that the claim needs": Row(
            delete_claim(replacement(agreements=(yes("dana"),), quorums=(TWO,)), quorums=(TWO,)), Admit
        ),
        "--replace has one of two yeses": Row(delete_claim(replacement(), quorums=(TWO,)), OpenHold, "needs-approval"),
        "--replace showed an earlier claim": Row(delete_claim(replacement("earlier")), OpenHold, "needs-approval"),
        "--replace was not confirmed": Row(delete_claim(replacement(answer=None)), OpenHold, "needs-approval"),
        "--replace was killed hours ago": Row(delete_claim(replacement(at=LONG_AGO)), OpenHold, "needs-approval"),
        "the claim is not in the migration's plan": Row(
            delete_claim(migration(Phase.MOVING)), OpenHold, "needs-approval"
        ),
        "the migration is still preparing": Row(
            during_a_move(delete(SERVICE, preconditions={}), Phase.PREPARING), Refuse, "part-of-refused-uninstall"
        ),
        "somebody uninstalls during a migration": Row(
            replace(uninstall(), holds_that_delete=(migration(Phase.MOVING),)), OpenHold, "needs-approval"
        ),
    },
    "destroys-nothing": {
        "a Service is deleted": Row(Situation(delete(SERVICE)), Admit),
        "an upgrade ends": Row(Situation(update(record(2, "pending-upgrade"), record(2, "deployed"))), Admit),
        "a kind that we do not know is edited": Row(Situation(update(SERVICE, SERVICE)), Admit),
        "a claim is deleted": Row(Situation(delete(DATA), attempt(CLAIM_DELETED)), OpenHold, "needs-approval"),
    },
    "probe": {
        "doctor sends its dry run": Row(Situation(create(PROBING, dry_run=True)), AnswerProbe),
        "a real write has its label": Row(Situation(create(PROBING)), Admit, "destroys-nothing"),
    },
    "own-write": {
        "we lift our pause": Row(Situation(update(OURS, MANAGER, fieldManager="helmhold")), Admit),
        "we free a volume": Row(Situation(update(VOLUME, VOLUME, fieldManager="helmhold"), attempt()), Admit),
        "we repair a record": Row(
            Situation(update(record(1, "uninstalling"), record(1, "deployed"), fieldManager="helmhold")), Admit
        ),
        "a delete claims to be ours": Row(
            Situation(delete(DATA, fieldManager="helmhold"), attempt(CLAIM_DELETED)), OpenHold, "needs-approval"
        ),
    },
    "owner-takes-over-pause": {
        "Git now suspends it too": Row(Situation(edit(OURS, APPLIES_SUSPEND, fieldManager="git")), Admit),
        "another writer edits it": Row(
            Situation(edit(OURS, APPLIES_SUSPEND, fieldManager="kubectl")), Admit, "our-pause-stays"
        ),
        "we had not paused it": Row(
            Situation(edit(MANAGER, APPLIES_SUSPEND | SUSPEND, fieldManager="git")), Admit, "change-needs-no-pause"
        ),
    },
    "our-pause-stays": {
        "Git applies it again without the pause": Row(Situation(update(OURS, MANAGER)), Admit),
        "its owner resumes a pause of their own": Row(
            Situation(update(apply_merge_patch(MANAGER, SUSPEND), MANAGER)), Admit, "change-needs-no-pause"
        ),
    },
    "sync-waits-before-pruning": {
        "a sync starts on an Application with data": Row(sync_starts(has_guarded_data=True), Admit),
        "the manager does not prune": Row(rename(has_guarded_data=True), Admit, "risky-change"),
    },
    "no-sync-waits": {
        "nothing is being synced": Row(sync(), Admit),
        "a sync starts on an Application with no data": Row(sync_starts(has_guarded_data=False), Admit),
        "a sync waits": Row(sync(*argo.WAITS), Admit, "sync-keeps-data"),
    },
    "risky-change": {
        "the release's name changes": Row(rename(), Admit),
        "that, on a manager that its owner has suspended": Row(rename(of=apply_merge_patch(MANAGER, SUSPEND)), Admit),
        "that, on a release with no data": Row(
            rename(replace(attempt(RENAMED.model_copy(update={"stakes": STATELESS.stakes})), side_effect=True)), Admit
        ),
        "its owner resumes it with the new name": Row(
            Situation(update(apply_merge_patch(MISMATCHED, SUSPEND), MISMATCHED), risk_attempts=(attempt(RENAMED),)),
            Admit,
        ),
        "it was rejected before": Row(rename(holds=(hold(RENAMED, Answer.REJECT),)), Admit),
        "it was approved": Row(rename(holds=(hold(RENAMED),)), Admit, "change-needs-no-pause"),
        "somebody resumed it": Row(rename(holds=(hold(RENAMED, Answer.RESUME),)), Admit, "change-needs-no-pause"),
        "it can be undone": Row(rename(attempt(RENAMED, protect="undo")), Admit, "change-needs-no-pause"),
    },
    "change-needs-no-pause": {
        "the values change": Row(Situation(edit(MANAGER, {"spec": {"values": {"a": 1}}})), Admit),
        "a rename in observe mode": Row(rename(attempt(RENAMED, mode="observe")), Admit),
        "a rename": Row(rename(), Admit, "risky-change"),
    },
    "migration-keeps-old-values": {
        "Helm writes a new password": Row(Situation(update(MOVED, MOVED), values_to_carry={"password": "b2xk"}), Admit),
        "Helm writes the old one": Row(Situation(update(MOVED, MOVED)), Admit, "destroys-nothing"),
    },
    "migration-reads-new-names": {
        "the manager tries the new release": Row(
            Situation(create(record(1, "pending-install")), learning_hold=migration(Phase.LEARNING)), NoteOutline
        ),
        "the migration copies a finished record": Row(
            Situation(create(record(1, "deployed")), learning_hold=migration(Phase.LEARNING)), Admit, "not-an-upgrade"
        ),
    },
    "install-replaces-release": {
        "the old release has data": Row(Situation(INSTALL, replacement=attempt()), OpenHold),
        **{
            name: Row(Situation(INSTALL, replacement=what, holds=holds), Admit, "not-an-upgrade")
            for name, what, holds in (
                ("it has none", attempt(STATELESS), ()),
                ("its removal was approved", attempt(), (hold(case()),)),
                ("its removal can be undone", attempt(protect="undo"), ()),
                ("observe mode", attempt(mode=Mode.OBSERVE), ()),
            )
        },
    },
    "not-an-upgrade": {
        "an install": Row(Situation(create(record(1, "pending-install"))), Admit),
        "the release has no records": Row(Situation(UPGRADE, attempt(DROPS_CLAIM)), Admit),
        "it was uninstalled": Row(Situation(UPGRADE, attempt(DROPS_CLAIM), history=history("uninstalled")), Admit),
        "that revision exists": Row(Situation(UPGRADE, attempt(DROPS_CLAIM), history=UPGRADED), Admit),
        "a rollback drops a claim": Row(
            Situation(create(record(2, "pending-rollback")), attempt(DROPS_CLAIM), history=RUNNING),
            OpenHold,
            "needs-approval",
        ),
    },
    "upgrade-keeps-data": {
        "an ordinary upgrade": Row(Situation(UPGRADE, history=RUNNING), Admit),
        "an ordinary rollback": Row(Situation(create(record(3, "pending-rollback")), history=UPGRADED), Admit),
        "it drops a claim": Row(Situation(UPGRADE, attempt(DROPS_CLAIM), history=RUNNING), OpenHold, "needs-approval"),
        "that was approved": Row(
            Situation(UPGRADE, attempt(DROPS_CLAIM), (hold(DROPS_CLAIM),), RUNNING), Admit, "approved"
        ),
    },
    "already-uninstalled": {
        "a purge after --keep-history": Row(
            Situation(update(record(1, "uninstalled"), record(1, "uninstalling")), attempt(), history=RUNNING), Admit
        ),
        "the release is running": Row(uninstall(), OpenHold, "needs-approval"),
    },
    "mark-already-admitted": {
        "Helm writes its admitted mark again": Row(
            Situation(update(record(1, "uninstalling", "db-1"), record(1, "uninstalled"))), Admit
        ),
        "the first mark was never seen": Row(
            replace(uninstall(), request=update(record(1, "uninstalling"), record(1, "uninstalled"))),
            OpenHold,
            "needs-approval",
        ),
        "a running record has an old note": Row(
            replace(uninstall(), request=update(record(1, "deployed", "db-1"), record(1, "uninstalling"))),
            OpenHold,
            "needs-approval",
        ),
    },
    "uninstall-begins": {
        "the newest record is marked": Row(uninstall(), OpenHold),
        "that, with approval": Row(uninstall(attempt(), hold()), Admit),
        "an older record is marked": Row(replace(uninstall(), history=UPGRADED), Admit, "destroys-nothing"),
        "the records have gone": Row(replace(uninstall(), history=None), Admit, "destroys-nothing"),
        "the mark attempts nothing": Row(Situation(MARK, history=RUNNING), Admit, "destroys-nothing"),
    },
    "last-write-of-refused-uninstall": {
        "--keep-history supersedes the running record": Row(Situation(SUPERSEDE, refused_marks=(refused(),)), Refuse),
        "an upgrade supersedes it": Row(Situation(SUPERSEDE), Admit, "destroys-nothing"),
        "the uninstall has since been approved": Row(
            Situation(SUPERSEDE, refused_marks=(refused(answer=Answer.APPROVE),)), Admit, "destroys-nothing"
        ),
        "a failed record is superseded": Row(
            Situation(update(record(1, "failed"), record(1, "superseded")), refused_marks=(refused(),)),
            Admit,
            "destroys-nothing",
        ),
    },
    "purge-of-refused-uninstall": {
        "Helm had nothing to delete, and purges": Row(Situation(PURGE_OLD, refused_marks=(refused(EMPTY),)), Refuse),
        "Flux looked in the wrong namespace, and purges": Row(
            Situation(PURGE_OLD, refused_marks=(refused(case(rule=Rule.RELEASE_NAMESPACE_CHANGED, release=MANAGED)),)),
            Refuse,
        ),
        "Helm's deletes were refused, so it cannot be purging": Row(
            Situation(PURGE_OLD, refused_marks=(refused(),)), Admit, "history-pruning"
        ),
        "somebody else prunes": Row(
            Situation(delete(record(1, "superseded"), user="erin"), refused_marks=(refused(EMPTY),)),
            Admit,
            "history-pruning",
        ),
        "the refusal was a minute ago": Row(
            Situation(PURGE_OLD, refused_marks=(refused(EMPTY, when=NOW - timedelta(minutes=1)),)),
            Admit,
            "history-pruning",
        ),
        "it has since been approved": Row(
            Situation(PURGE_OLD, refused_marks=(refused(EMPTY, Answer.APPROVE),)), Admit, "history-pruning"
        ),
        "the record is the running one": Row(
            Situation(PURGE_LAST, history=RUNNING, refused_marks=(refused(EMPTY),)),
            Refuse,
            "record-of-refused-uninstall",
        ),
    },
    "history-pruning": {
        "a superseded record": Row(Situation(PURGE_OLD, attempt(), history=UPGRADED), Admit),
        "an old record that is still pending": Row(
            Situation(delete(record(1, "pending-upgrade")), attempt(), history=history("pending-upgrade", "deployed")),
            Admit,
        ),
        "a failed upgrade's record": Row(
            Situation(delete(record(2, "failed")), attempt(), history=history("deployed", "failed")), Admit
        ),
        "a failed record that is the only one": Row(
            Situation(delete(record(1, "failed")), attempt(), history=history("failed")), OpenHold, "needs-approval"
        ),
        "the running record, under a failed one": Row(
            Situation(PURGE_LAST, attempt(), history=history("deployed", "failed")), OpenHold, "needs-approval"
        ),
    },
    "purge-of-admitted-uninstall": {
        "the mark was admitted": Row(
            Situation(
                delete(record(1, "uninstalling", "")), attempt(), history=history("uninstalling", admitted_by="")
            ),
            Admit,
        ),
        "the release is uninstalled": Row(
            Situation(delete(record(1, "uninstalled")), attempt(), history=history("uninstalled")), Admit
        ),
        "the records have gone": Row(Situation(PURGE_LAST), Admit),
        "approval came while Helm was running": Row(
            Situation(PURGE_LAST, attempt(), history=RUNNING, refused_marks=(refused(answer=Answer.APPROVE),)), Admit
        ),
        "a larger loss has been refused since": Row(
            Situation(PURGE_LAST, history=RUNNING, refused_marks=(refused(answer=Answer.APPROVE), refused(GROWN))),
            Refuse,
            "record-of-refused-uninstall",
        ),
    },
    "record-of-refused-uninstall": {
        "nobody has answered": Row(Situation(PURGE_LAST, history=RUNNING, refused_marks=(refused(),)), Refuse),
        "it was rejected": Row(
            Situation(PURGE_LAST, history=RUNNING, refused_marks=(refused(answer=Answer.REJECT),)), Refuse
        ),
        "the refusal was hours ago": Row(
            Situation(PURGE_LAST, attempt(), history=RUNNING, refused_marks=(refused(when=LONG_AGO),)),
            OpenHold,
            "needs-approval",
        ),
    },
    "record-of-unseen-uninstall": {
        "it needs approval": Row(
            Situation(
                delete(record(1, "uninstalling")), history=history("uninstalling"), unseen_marks=unseen(attempt())
            ),
            OpenHold,
        ),
        "it has no data": Row(
            Situation(
                delete(record(1, "uninstalling")),
                attempt(),
                history=history("uninstalling"),
                unseen_marks=unseen(attempt(STATELESS)),
            ),
            Admit,
        ),
        "a record is deleted by hand": Row(
            Situation(PURGE_LAST, attempt(), history=RUNNING), OpenHold, "needs-approval"
        ),
    },
    "manager-handed-over": {
        name: Row(Situation(delete(OURS), attempt(MANAGER_DELETED), holds_of_manager=(answered,)), *expected)
        for name, (answered, *expected) in {
            "somebody handed it over": (hold(MANAGER_DELETED, Answer.HAND_OVER), Admit),
            "that was hours ago": (hold(MANAGER_DELETED, Answer.HAND_OVER, LONG_AGO), OpenHold, "needs-approval"),
            "another manager was handed over": (hold(case(), Answer.HAND_OVER), OpenHold, "needs-approval"),
            "nobody has answered": (hold(MANAGER_DELETED, None), OpenHold, "needs-approval"),
        }.items()
    },
    "approved-but-still-paused": {
        name: Row(Situation(delete(manager), attempt(MANAGER_DELETED), (answered,), **facts), *expected)
        for name, (manager, answered, facts, *expected) in {
            "a prune comes just after the approval": (OURS, hold(MANAGER_DELETED), {}, AwaitUnpause),
            "so does its namespace's end": (
                OURS,
                hold(MANAGER_DELETED),
                {"namespace_is_terminating": True},
                AwaitUnpause,
            ),
            "our pause is lifted": (MANAGER, hold(MANAGER_DELETED), {}, Admit, "approved"),
            "its owner suspended it": (
                apply_merge_patch(MANAGER, SUSPEND),
                hold(MANAGER_DELETED),
                {},
                Admit,
                "approved",
            ),
            "nobody has answered": (OURS, hold(MANAGER_DELETED, None), {}, OpenHold, "needs-approval"),
        }.items()
    },
    "namespace-terminating": {
        "a claim goes with its namespace": Row(
            Situation(delete(DATA), attempt(CLAIM_DELETED), namespace_is_terminating=True), Admit
        ),
        "so does part of a refused uninstall": Row(
            Situation(delete(SERVICE, user="other"), refused_uninstalls=(refused(),), namespace_is_terminating=True),
            Admit,
        ),
        "but not for the Helm that was just refused": Row(
            Situation(delete(SERVICE), refused_uninstalls=(refused(),), namespace_is_terminating=True),
            Refuse,
            "part-of-refused-uninstall",
        ),
        "so does part of an unseen one": Row(
            Situation(delete(SERVICE), unseen_marks=unseen(attempt()), namespace_is_terminating=True), Admit
        ),
        "the namespace of its records is going": Row(uninstall(namespace_terminating=True), Admit),
        "nothing would refuse it anyway": Row(
            Situation(delete(SERVICE), namespace_is_terminating=True), Admit, "destroys-nothing"
        ),
        "the namespace stays": Row(Situation(delete(DATA), attempt(CLAIM_DELETED)), OpenHold, "needs-approval"),
    },
    "part-of-refused-uninstall": {
        "Helm goes on to delete a Service": Row(Situation(delete(SERVICE), refused_uninstalls=(refused(),)), Refuse),
        "Helm goes on to run a hook": Row(Situation(create(HOOK), refused_uninstalls=(refused(),)), Refuse),
        "the claim's own delete is not approved yet": Row(
            Situation(
                delete(DATA),
                holds=(hold(CLAIM_DELETED, None),),
                refused_uninstalls=(refused(),),
                can_be_held_alone=True,
            ),
            Refuse,
        ),
        "an earlier claim's delete was approved": Row(
            Situation(
                delete(live(objects.claim(), "new")),
                holds=(hold(CLAIM_DELETED),),
                refused_uninstalls=(refused(),),
                can_be_held_alone=True,
            ),
            Refuse,
        ),
        "the claim's own delete is approved": Row(
            Situation(
                delete(DATA),
                attempt(CLAIM_DELETED),
                (hold(CLAIM_DELETED),),
                refused_uninstalls=(refused(),),
                can_be_held_alone=True,
            ),
            Admit,
            "approved",
        ),
        "the uninstall has since been approved": Row(
            Situation(delete(SERVICE), refused_uninstalls=(refused(answer=Answer.APPROVE),)), Admit, "destroys-nothing"
        ),
    },
    "part-of-unseen-uninstall": {
        "Helm deletes a Service": Row(Situation(delete(SERVICE), unseen_marks=unseen(attempt())), OpenHold),
        "Helm runs a hook": Row(Situation(create(HOOK), unseen_marks=unseen(attempt(HOOKED))), OpenHold),
        "the uninstall has no data": Row(
            Situation(delete(SERVICE), unseen_marks=unseen(attempt(STATELESS))), Admit, "destroys-nothing"
        ),
    },
    "stateful-set-orphaned": {
        "--cascade=orphan": Row(Situation(delete(STORE, propagationPolicy="Orphan"), attempt()), Admit),
        "an ordinary delete": Row(Situation(delete(STORE), attempt()), OpenHold, "needs-approval"),
        "the same flag on a claim": Row(
            Situation(delete(DATA, propagationPolicy="Orphan"), attempt(CLAIM_DELETED)), OpenHold, "needs-approval"
        ),
        "the same flag in a refused uninstall": Row(
            Situation(delete(STORE, propagationPolicy="Orphan"), refused_uninstalls=(refused(),)),
            Refuse,
            "part-of-refused-uninstall",
        ),
    },
    "destroys-data": {
        "a claim is deleted": Row(Situation(delete(DATA), attempt(CLAIM_DELETED)), OpenHold),
        "the running record is deleted": Row(Situation(PURGE_LAST, attempt(), history=RUNNING), OpenHold),
        "a volume is edited so that it is wiped": Row(Situation(update(VOLUME, VOLUME), attempt()), OpenHold),
        "the claim's release may go": Row(
            Situation(delete(DATA), attempt(CLAIM_DELETED), unseen_marks=unseen(attempt(protect="never"))),
            Admit,
            "destroys-nothing",
        ),
    },
    "sync-not-described-yet": {
        "the status is of the commit before": Row(sync(*argo.WAITS, argo.compared(revision="a")), Admit),
        "the status describes the sync": Row(sync(*argo.WAITS, loss=attempt(PRUNE)), Admit, "sync-held"),
    },
    "sync-outdated": {
        "the commit was reverted": Row(sync(*argo.BY_HAND, argo.held, argo.compared(revision="c")), Admit),
        "the commit stands": Row(sync(*argo.BY_HAND, argo.held, loss=attempt(PRUNE)), Admit, "sync-held"),
    },
    "sync-keeps-data": {
        "it prunes no data": Row(sync(*argo.WAITS), Admit),
        "it prunes unprotected data": Row(
            sync(*argo.WAITS, loss=attempt(PRUNE, protect="never")), Admit, "not-protected"
        ),
    },
    "sync-rejected": {
        "somebody rejected it": Row(sync(*argo.WAITS, loss=attempt(PRUNE), holds=(hold(PRUNE, Answer.REJECT),)), Admit),
        "somebody rejected something else": Row(
            sync(*argo.WAITS, loss=attempt(PRUNE), holds=(hold(GROWN, Answer.REJECT),)), Admit, "sync-held"
        ),
    },
    "sync-applies-intents": {
        "the commit has an Intent": Row(sync(*argo.WAITS, argo.BRINGS_INTENT, loss=attempt(PRUNE)), Admit),
        "the sync has applied it": Row(
            sync(*argo.WAITS, argo.BRINGS_INTENT, argo.APPLIED_IT, loss=attempt(PRUNE)), Admit, "sync-held"
        ),
    },
    "sync-held": {
        "nobody has answered": Row(sync(*argo.WAITS, loss=attempt(PRUNE)), Admit),
        "the last snapshot is still to come": Row(sync(*argo.WAITS, loss=attempt(PRUNE), holds=(hold(PRUNE),)), Admit),
        "it is approved and snapshotted": Row(
            sync(*argo.WAITS, loss=attempt(PRUNE), holds=(hold(PRUNE, status={"state": "approved"}),)),
            Admit,
            "approved",
        ),
    },
    "uninstall-under-way": {
        "its mark was admitted": Row(uninstall(attempt(protect="always"), under_way=True), Admit),
        "it was not": Row(uninstall(attempt(protect="always")), OpenHold, "needs-approval"),
    },
    "clean-up-of-failed-attempt": {
        "--atomic removes a failed install": Row(uninstall(takes_only_fresh_leftovers=True, side_effect=True), Admit),
        "a failure removes older data": Row(uninstall(side_effect=True), OpenHold, "needs-approval"),
    },
    "not-protected": {
        "protect: never": Row(uninstall(attempt(protect="never"), side_effect=True), Admit),
        "protect: undo": Row(uninstall(attempt(protect="undo")), OpenHold, "undoable"),
    },
    "routine": {
        "its operator deletes it": Row(
            Situation(
                delete(DATA), replace(attempt(CLAIM_DELETED), circumstances=Circumstances(Occasion.BY_ITS_CONTROLLER))
            ),
            Admit,
        ),
        "a person deletes it": Row(Situation(delete(DATA), attempt(CLAIM_DELETED)), OpenHold, "needs-approval"),
    },
    "nothing-at-stake": {
        "a stateless release is uninstalled": Row(uninstall(attempt(STATELESS)), Admit),
        "that, as a side effect": Row(uninstall(attempt(STATELESS), side_effect=True), OpenHold, "needs-approval"),
        "that, under protect: always": Row(uninstall(attempt(STATELESS, protect="always")), OpenHold, "needs-approval"),
        "it has a delete hook": Row(uninstall(attempt(HOOKED)), OpenHold, "needs-approval"),
        "its record cannot be read": Row(
            uninstall(attempt(case(stakes=Stakes(unreadable=("shop/db",))))), OpenHold, "needs-approval"
        ),
        "it is in another cluster": Row(
            uninstall(attempt(case(release=release(remote="edge"), stakes=Stakes()))), OpenHold, "needs-approval"
        ),
    },
    "approved": {
        "the uninstall is run again": Row(uninstall(attempt(), hold()), Admit),
        "its loss has grown": Row(uninstall(attempt(GROWN), hold()), OpenHold, "needs-approval"),
        "the approval has lapsed": Row(uninstall(attempt(), hold(at=LONG_AGO)), OpenHold, "needs-approval"),
        "it needs a second yes": Row(uninstall(attempt(quorums=(TWO,)), hold()), OpenHold, "needs-approval"),
    },
    "observe-mode": {
        "a claim would go": Row(uninstall(attempt(mode="observe")), Admit),
        "nothing would be held anyway": Row(uninstall(attempt(STATELESS, mode="observe")), Admit, "nothing-at-stake"),
    },
    "undoable": {
        "its volumes will be kept": Row(uninstall(attempt(protect="undo")), OpenHold),
        "it runs a delete hook": Row(uninstall(attempt(HOOKED, protect="undo")), OpenHold, "needs-approval"),
    },
    "needs-approval": {
        "a claim would go": Row(uninstall(), OpenHold),
        "it was rejected": Row(uninstall(attempt(), hold(answer=Answer.REJECT)), OpenHold),
        "it was approved": Row(uninstall(attempt(), hold()), Admit, "approved"),
    },
}

# These two always pass on the verdict's name, so no ruling has theirs.
FOLLOW_THE_VERDICT = {"uninstall-begins": rules.uninstall_begins, "destroys-data": rules.destroys_data}


def ruling_in(rule, situation):
    return rules.decide(TABLES[rule][situation].facts)


@situations(
    ("rule", "row"), {f"{rule}: {name}": (rule, row) for rule, rows in TABLES.items() for name, row in rows.items()}
)
def test_the_ruling_and_the_rule_that_gives_it(rule, row):
    ruling = rules.decide(row.facts)
    assert type(ruling) is row.ruling
    assert row.instead != rule
    if rule in FOLLOW_THE_VERDICT and not row.instead:
        assert ruling == FOLLOW_THE_VERDICT[rule](row.facts)
        assert ruling.rule == verdict.judge(row.facts, row.facts.destroys).rule
    else:
        assert ruling.rule == (row.instead or rule)


@situations(
    ("finalizers", "ruling"),
    {
        "a prune comes before the cascade is taken off": (["resources-finalizer.argocd.argoproj.io"], OpenHold),
        "it is off": ([], Admit),
    },
)
def test_a_handed_over_application_goes_only_without_its_cascade(finalizers, ruling):
    app = live(argo.application({"metadata": {"finalizers": finalizers}}))
    deleted = deletion(Rule.MANAGER_DELETED, Kind.of(app), "orders", release=release(manager=object_ref(app)))
    facts = Situation(delete(app), attempt(deleted), holds_of_manager=(hold(deleted, Answer.HAND_OVER),))
    assert type(rules.decide(facts)) is ruling


def names_of_rules():
    """The registered functions, and each name that the source gives to a ruling, a verdict or a sync's step."""
    names = {rule.__name__.replace("_", "-") for registered in rules._RULES.values() for rule in registered}
    for module in (rules, syncing, verdict):
        for node in ast.walk(ast.parse(inspect.getsource(module))):
            if isinstance(node, ast.keyword) and node.arg == "rule" and isinstance(node.value, ast.Constant):
                names.add(node.value.value)
    return names


def test_every_rule_has_a_table():
    assert set(TABLES) == names_of_rules()


@pytest.mark.parametrize("rule", TABLES)
def test_every_table_has_a_row_where_its_rule_decides_and_one_where_it_must_not(rule):
    assert {bool(row.instead) for row in TABLES[rule].values()} == {True, False}


@pytest.mark.parametrize("request_type", RequestType)
def test_a_busy_gate_refuses_only_where_a_refusal_stops_something(request_type):
    goes_on_regardless = request_type.name in ("MARK", "RECORD_UPDATE", "MANAGER_UPDATE", "OTHER")
    assert rules.refuses_when_busy(request_type, Mode.ENFORCE) is not goes_on_regardless
    assert not rules.refuses_when_busy(request_type, Mode.OBSERVE)


# A ruling's kind does not say all: a manager's write is always admitted, and what matters is how it is stored.


def stored(rule, situation):
    return apply_merge_patch(TABLES[rule][situation].facts.request.obj, ruling_in(rule, situation).patch or {})


@situations(
    ("rule", "situation", "paused", "ours"),
    {
        "a rename": ("risky-change", "the release's name changes", True, True),
        "the owner's pause": ("risky-change", "that, on a manager that its owner has suspended", True, False),
        "a rename with no data": ("risky-change", "that, on a release with no data", True, True),
        "a dormant mismatch": ("risky-change", "its owner resumes it with the new name", True, True),
        "an approved rename": ("risky-change", "it was approved", False, False),
        "observe mode": ("change-needs-no-pause", "a rename in observe mode", False, False),
        "a write that drops our pause": ("our-pause-stays", "Git applies it again without the pause", True, True),
        "a pause that is taken over": ("owner-takes-over-pause", "Git now suspends it too", True, False),
    },
)
def test_whose_pause_a_manager_is_stored_with(rule, situation, paused, ours):
    manager = stored(rule, situation)
    assert (Flux.pause.is_set(manager), Flux.pause.is_ours(manager)) == (paused, ours)


def test_a_pause_that_stays_still_names_its_release_and_who_caused_it():
    annotations = stored("our-pause-stays", "Git applies it again without the pause")["metadata"]["annotations"]
    assert (annotations[PAUSED], annotations[REQUESTED_BY]) == ("shop/db", "dana")


@situations(
    ("rule", "situation", "after"),
    {
        "held": ("sync-held", "nobody has answered", Sync.WAITING),
        "not snapshotted": ("sync-held", "the last snapshot is still to come", Sync.WAITING),
        "unclear": ("sync-not-described-yet", "the status is of the commit before", Sync.UNCLEAR),
        "approved": ("sync-held", "it is approved and snapshotted", "goes on"),
        "harmless": ("sync-keeps-data", "it prunes no data", "goes on"),
        "rejected": ("sync-rejected", "somebody rejected it", "ends"),
        "outdated": ("sync-outdated", "the commit was reverted", "ends"),
    },
)
def test_what_becomes_of_a_sync(rule, situation, after):
    app = stored(rule, situation)
    ends = app["status"]["operationState"]["phase"] == "Terminating"
    waits = argo.ARGO.sync(app)
    assert (waits if waits != Sync.NONE else "ends" if ends else "goes on") == after


@situations(
    ("rule", "situation", "note"),
    {
        "approved": ("approved", "the uninstall is run again", case().hold_id),
        "needs no approval": ("nothing-at-stake", "a stateless release is uninstalled", ""),
        "written again": ("mark-already-admitted", "Helm writes its admitted mark again", "db-1"),
        "observe mode changes nothing": ("observe-mode", "a claim would go", None),
    },
)
def test_the_note_on_an_admitted_mark(rule, situation, note):
    assert stored(rule, situation)["metadata"].get("annotations", {}).get(ADMITTED) == note


@pytest.mark.parametrize("protect", ["undo", "always"])
@pytest.mark.parametrize("request_", [MARK, delete(record(1, "uninstalling")), delete(SERVICE)])
def test_each_way_to_hold_an_uninstall_names_its_mark_and_asks_a_person_unless_it_can_be_undone(request_, protect):
    what = attempt(protect=protect)
    ruling = rules.decide(Situation(request_, what, history=history("uninstalling"), unseen_marks=unseen(what)))
    assert (ruling.mark.uid, bool(ruling.case.automatic)) == ("record-1", protect == "undo")


def test_an_unseen_uninstall_is_refused_even_if_no_hold_can_be_written():
    assert ruling_in("part-of-unseen-uninstall", "Helm deletes a Service").refuse_if_unwritable


def test_an_admitted_upgrade_overtakes_earlier_refusals():
    assert ruling_in("upgrade-keeps-data", "an ordinary upgrade").overtakes_refusals
    assert ruling_in("upgrade-keeps-data", "that was approved").overtakes_refusals


def test_what_passes_is_reported_unless_its_uninstall_already_was():
    assert ruling_in("change-needs-no-pause", "a rename in observe mode").passed
    assert ruling_in("part-of-refused-uninstall", "the claim's own delete is approved").passed
    left_over = deletion(Rule.DATA_DELETED, CLAIM, "data", release=release(uninstalled=True))
    assert rules.decide(Situation(delete(DATA), attempt(left_over), (hold(left_over),))) == Admit(rule="approved")
