"""What each operation does to each kind of claim, with no cluster."""

import json
from itertools import product
from pathlib import Path

from helmhold.model.databases import DATABASE_KINDS
from helmhold.model.keys import ObjectKey
from helmhold.model.manifest import Manifest
from helmhold.model.stakes import DataObject, Stakes
from helmhold.releases.contents import ListedContents
from helmhold.releases.fates import Removal
from helmhold.releases.ties import ClaimTies, Owners, Piece
from tests.support import disks, objects
from tests.support.table import situations

SET, WEB, PASSWORD = disks.stateful_set(), disks.mounting(), objects.password()
DATABASE = objects.obj("example.com/v1", "Database", "pg")


def contents(*manifests):
    return ListedContents("shop", Manifest("\n---\n".join(map(json.dumps, manifests)), "shop"))


def key(manifest):
    return ObjectKey.of(objects.within("shop", manifest))


def removal(operation, old):
    if operation == "uninstall":
        return Removal.uninstall(old)
    if operation == "namespace":
        return Removal.of_namespace("shop", old)
    new = contents(*operation).manifest
    return Removal(lambda each: bool(old.manifest.find(each)) and not new.find(each), successor=new)


@situations(
    ("manifests", "claim", "operation", "expected"),
    {
        "listed, uninstalled": ([disks.claim()], "data", "uninstall", "destroyed"),
        "kept, uninstalled": ([objects.kept(disks.claim())], "data", "uninstall", None),
        "kept and mounted, uninstalled": ([objects.kept(disks.claim()), WEB], "data", "uninstall", "cut-off"),
        "kept, its namespace deleted": ([objects.kept(disks.claim())], "data", "namespace", "destroyed"),
        "templated, uninstalled": ([SET], "disk-store-0", "uninstall", "cut-off"),
        "templated at a spare ordinal": ([SET], "disk-store-7", "uninstall", "cut-off"),
        "deleted with its set": ([disks.stateful_set(when_deleted="Delete")], "disk-store-0", "uninstall", "destroyed"),
        "its set is kept": ([objects.kept(SET), objects.kept(PASSWORD)], "disk-store-0", "uninstall", None),
        "its set is kept, its Secret is not": ([objects.kept(SET), PASSWORD], "disk-store-0", "uninstall", "cut-off"),
        "an ordinary upgrade": ([SET, PASSWORD], "disk-store-0", [disks.stateful_set(replicas=3), PASSWORD], None),
        "a scale-down": ([disks.stateful_set(replicas=2)], "disk-store-1", [disks.stateful_set(replicas=1)], None),
        "its set is renamed": ([SET], "disk-store-0", [disks.stateful_set("other")], "cut-off"),
        "its template is renamed": ([SET], "disk-store-0", [disks.stateful_set(template="other")], "cut-off"),
        "the Secret that its set still names goes": ([SET, PASSWORD], "disk-store-0", [SET], "cut-off"),
        "a Deployment takes it over": ([SET], "disk-store-0", [disks.mounting("disk-store-0")], None),
        "owned, uninstalled": ([DATABASE], "pg-1", "uninstall", "destroyed"),
        "owned, its owner is dropped": ([DATABASE], "pg-1", [PASSWORD], "destroyed"),
        "owned, its owner stays": ([DATABASE, PASSWORD], "pg-1", [DATABASE], None),
    },
)
def test_fate(manifests, claim, operation, expected):
    old, live = contents(*manifests), objects.within("shop", objects.claim(claim, volumeName="disk-1"))
    links = ClaimTies(old.manifest).links(ObjectKey.of(live), Owners(keys=(key(DATABASE),)))
    assert links
    assert removal(operation, old).fate(Piece(live, tuple(links))) == expected


@situations(
    ("claim", "dead_end", "is_forbidden", "tied"),
    {
        "a deleted owner named after the resource": ("data-0", "pg-brokers", False, True),
        "a deleted owner of another name": ("data-0", "pgadmin", False, False),
        "an unreadable owner named after the resource": ("data-0", "pg-brokers", True, True),
        "an unreadable owner of another name": ("data-0", "pgadmin", True, True),
        "another set with a longer name": ("disk-store-old-0", "x", False, False),
    },
)
def test_ties(claim, dead_end, is_forbidden, tied):
    end = ObjectKey(group="example.com", kind="PodSet", namespace="shop", name=dead_end)
    owners = Owners((end,), (), (end,), is_forbidden)
    links = ClaimTies(contents(SET, DATABASE).manifest).links(key(objects.claim(claim)), owners)
    assert bool(links) is tied


def stakes(**fields):
    return Stakes(data=(DataObject(key=key(objects.claim()), uid="1", **fields),))


def test_an_approval_covers_its_own_harm_and_any_less():
    rising = [
        stakes(fate="cut-off", tie="mounted"),
        stakes(fate="cut-off", tie="templated"),
        stakes(reclaim_policy="Retain"),
        stakes(reclaim_policy="Delete"),
    ]
    for (shown, approved), (real, attempted) in product(enumerate(rising), repeat=2):
        assert approved.covers(attempted) is (real <= shown)
    assert len({each.keys for each in rising}) == len(rising)


def test_the_charts_roles_name_every_database_kind():
    rules = (Path(__file__).parents[2] / "infra" / "chart" / "templates" / "_rules.tpl").read_text()
    assert [kind for kind, plural in DATABASE_KINDS.items() if f'"{plural}.{kind.group}"' not in rules] == []
