"""What an undo checks of a disk whose volume it makes again, and what it says that it has not, with no cluster."""

import json

import pytest

from helmhold.cli.options import Format
from helmhold.cli.undo_output import report_undo
from helmhold.holds.undoing import undo_ending
from helmhold.model.decision import Answer
from helmhold.model.errors import Refused
from helmhold.model.hold_status import State
from helmhold.model.patches import apply_merge_patch, merged
from helmhold.model.undoing import UndoRequest
from helmhold.undo.claims import why_disk_is_taken
from helmhold.undo.losses import Loss
from helmhold.writing.shown import as_shown
from tests.support.builders import NOW
from tests.support.live import claim, kept, volume
from tests.support.table import situations
from tests.undo.test_plan import CLAIM, KEPT, REST, WHOLE, plan
from tests.undo.test_requests import PLAN, asked, undoing

OURS, THEIRS = volume(CLAIM, reclaim="Retain"), claim("theirs", "other")
FOR_MANY = {"accessModes": ["ReadWriteMany"]}


def on_our_disk(other, **spec):
    return merged(other, {"spec": {"csi": OURS["spec"]["csi"], **spec}})


def folder(name, path, node="one"):
    terms = [{"matchExpressions": [{"key": "hostname", "operator": "In", "values": [node]}]}]
    spec = {"csi": None, "local": {"path": path}, "nodeAffinity": {"required": {"nodeSelectorTerms": terms}}}
    return apply_merge_patch(volume(THEIRS, reclaim="Retain", name=name), {"spec": spec})


@situations(
    ("made", "other", "is_taken"),
    {
        "another disk": (OURS, volume(THEIRS), False),
        "it was imported by hand": (OURS, on_our_disk(volume(THEIRS, reclaim="Retain")), True),
        "that has no claim yet": (OURS, on_our_disk(volume(THEIRS, "Available", "Retain")), True),
        "a kept volume whose claim has gone": (OURS, on_our_disk(kept(THEIRS)), False),
        "a kept volume that is still in use": (OURS, on_our_disk(kept(THEIRS, "Bound")), True),
        "a share that is for many": (
            on_our_disk(OURS, **FOR_MANY),
            on_our_disk(volume(THEIRS, reclaim="Retain"), **FOR_MANY),
            False,
        ),
        "which the other would wipe": (on_our_disk(OURS, **FOR_MANY), on_our_disk(volume(THEIRS), **FOR_MANY), True),
        "the same folder": (folder("disk", "/mnt/db"), folder("other", "/mnt/db/"), True),
        "that folder on another node": (folder("disk", "/mnt/db"), folder("other", "/mnt/db", "two"), False),
        "a provisioner's folder around it": (folder("disk", "/mnt/db"), folder("other", "/mnt"), False),
        "another undo has just made it": (OURS, OURS, False),
    },
)
def test_a_disk_gets_no_second_writer(made, other, is_taken):
    assert ("kubectl describe pv other" in (why_disk_is_taken([made], [other]) or "")) == is_taken


@situations(
    ("there", "lost_cluster", "unchecked"),
    {
        "its volume was kept": ((*REST, KEPT), None, ()),
        "only its volume's object was deleted, under Retain": (REST, None, ()),
        "its cluster was lost": (REST, "prod", ("disk",)),
        "and an earlier run has made the volume": (WHOLE, "prod", ("disk",)),
    },
)
def test_whose_data_is_unchecked(there, lost_cluster, unchecked):
    found = plan(*there, volumes=[OURS], loss=Loss(NOW, None, lost_cluster=lost_cluster))
    assert as_shown(found, PLAN).unchecked_volumes == unchecked


def test_data_that_was_not_checked_is_no_success(capsys):
    done = undoing(True, (), steps=("create it",), unchecked_volumes=("disk",))
    for output in (Format.JSON, Format.TABLE):
        with pytest.raises(Refused, match="the data was not checked"):
            report_undo(done.plans, [], UndoRequest(name="db"), output)
    said = json.loads(capsys.readouterr().out)
    assert (said["complete"], said["uncheckedVolumes"]) == (False, ["disk"])
    assert undo_ending(asked(done, Answer.APPROVE), NOW)[0] == State.FAILED

    report_undo(done.plans, [], UndoRequest(name="db", dry_run=True), Format.TABLE)
    assert "Dry run" in capsys.readouterr().out
