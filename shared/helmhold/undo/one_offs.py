"""The objects whose creation is an action, such as a restore. `undo` must not make that action happen again."""

import re
from dataclasses import dataclass

from helmhold.model.base import Json, dig
from helmhold.model.databases import DATABASE_KINDS
from helmhold.model.keys import JOB, POD, VOLUME_SNAPSHOT, VOLUME_SNAPSHOT_CONTENT
from helmhold.undo.objects import Wanted
from helmhold.writing.readiness import condition_of

# Operators name such kinds alike: PerconaXtraDBClusterRestore, Velero's Backup, KafkaRebalance, KubeBlocks' OpsRequest.
_ACTION = re.compile(r"(Restore|Backup|Snapshot|Rebalance|OpsRequest|Switchover|SqlJob|PipelineRun|TaskRun)$")
_RECURRING = re.compile(r"Schedule|Cron|Periodic")
_ENDED = ("Succeeded", "Complete", "Completed", "Finished")
# Argo's Rollout and Flagger's Canary say that their last update has ended, and go on running.
_RUNS_ON = ("Ready", "Available", "Healthy", "Promoted")
_ENDED_AT = ("completed", "completedAt", "completionTime", "completionTimestamp", "finishedAt")


@dataclass(frozen=True)
class Omission:
    text: str
    # Otherwise the release is whole without it.
    is_a_loss: bool = False


def omission_of(wanted: Wanted) -> Omission | None:
    """Why the object is not to be created. An operator would act on it before it could be given its status."""
    kind = wanted.key.group_kind
    if not is_one_off(wanted) or (kind == JOB and _stays_finished(wanted)):
        return None
    if not _is_plainly_an_action(wanted):
        # Were the guess wrong, a part of the application would be missing.
        return Omission(
            f"{wanted.key} is not created again, because its status says that it has ended, and it could run again. "
            "If it is meant to keep running, apply it again. Otherwise see that no upgrade or sync creates it.",
            is_a_loss=True,
        )
    text = f"{wanted.key} is not created again, because that would repeat what it did."
    if wanted.is_listed:
        text += " Take it out of the chart unless you want that, because the next upgrade or sync creates it."
    # An upgrade that repeats a restore overwrites the data that has just come back, so a person has to be stopped.
    return Omission(text, is_a_loss=wanted.is_listed and kind not in (JOB, POD))


def is_one_off(wanted: Wanted) -> bool:
    kind, spec = wanted.key.group_kind, wanted.body.get("spec")
    if kind == POD:
        return dig(spec, "restartPolicy") in ("Never", "OnFailure")
    if kind == VOLUME_SNAPSHOT_CONTENT:
        return bool(dig(spec, "source", "volumeHandle"))
    if not kind.group or kind == VOLUME_SNAPSHOT or kind in DATABASE_KINDS:
        return False
    if _RECURRING.search(kind.kind) or dig(spec, "schedule"):
        return False
    return _is_plainly_an_action(wanted) or _seems_to_have_ended(wanted.last_seen or {})


def _is_plainly_an_action(wanted: Wanted) -> bool:
    kind = wanted.key.group_kind
    has_an_end = any(dig(wanted.last_seen, "status", field) for field in _ENDED_AT)
    return kind in (JOB, POD, VOLUME_SNAPSHOT_CONTENT) or bool(_ACTION.search(kind.kind)) or has_an_end


def _seems_to_have_ended(obj: Json) -> bool:
    """Whatever its kind is called."""
    states = (str(dig(obj, "status", field)).capitalize() for field in ("phase", "state"))
    conditions = (condition_of(obj, name) for name in _ENDED)
    says_so = any(state in _ENDED for state in states) or any(dig(each, "status") == "True" for each in conditions)
    has_replicas = any(dig(obj, part, "replicas") is not None for part in ("spec", "status"))
    return says_so and not (has_replicas or any(condition_of(obj, name) for name in _RUNS_ON))


def is_finished(job: Json | None) -> bool:
    return any(dig(condition_of(job or {}, name), "status") == "True" for name in ("Complete", "Failed"))


def _stays_finished(job: Wanted) -> bool:
    """Such a Job comes back with its status, so that the next upgrade does not find it missing and run it."""
    return is_finished(job.last_seen) and dig(job.body, "spec", "ttlSecondsAfterFinished") is None
