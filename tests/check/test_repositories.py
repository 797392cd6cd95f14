"""Repositories as people lay them out: overlays, Flux Kustomizations and Git."""

from pathlib import Path

import pytest

from tests.check.support import applier, compare, complaint, git, obj, release, report, text, write
from tests.support.rig import invoke

BASE = release(namespace=None)
OVERLAYS = {
    "base/kustomization.yaml": {"resources": ["db.yaml"]},
    "base/db.yaml": BASE,
    "prod/kustomization.yaml": {"namespace": "prod", "resources": ["../base"], "patches": [{"path": "db.yaml"}]},
    "prod/db.yaml": release(namespace=None, chart=None, values={"size": 2}),
    "test/kustomization.yaml": {"namespace": "test", "resources": ["../base"]},
}
FLUX = {
    "cluster/flux-system/kustomization.yaml": {"resources": ["sync.yaml"]},
    "cluster/flux-system/sync.yaml": applier("flux-system", "./cluster"),
    "cluster/apps.yaml": applier("apps", "./apps"),
    "apps/kustomization.yaml": {"resources": ["db/ks.yaml"]},
    "apps/db/ks.yaml": applier("db", "./apps/db/app", targetNamespace="shop"),
    "apps/db/app/kustomization.yaml": {"resources": ["db.yaml"]},
    "apps/db/app/db.yaml": BASE,
}


def overlay(**fields):
    return {"test/kustomization.yaml": OVERLAYS["test/kustomization.yaml"] | fields}


def db_applier(name="db", **spec):
    return {"apps/db/ks.yaml": applier(name, "./apps/db/app", **{"targetNamespace": "shop"} | spec)}


def named_by(post_build):
    return db_applier(postBuild=post_build) | {"apps/db/app/db.yaml": release(namespace=None, releaseName="${NAME}")}


def test_overlays_are_judged_one_by_one():
    patch = release(namespace=None, chart=None, releaseName="pg")
    found = compare(OVERLAYS, OVERLAYS | {"prod/db.yaml": patch})
    assert [(each["scope"], each["namespace"], each["verdict"]) for each in found.releases] == [
        ("prod", "prod", "reinstall"),
        ("test", "test", "no-change"),
    ]
    assert found.line[0] == "after/prod/db.yaml"


def test_a_namespace_that_only_the_kustomization_sets():
    found = compare(OVERLAYS, OVERLAYS | overlay(namespace="qa"))
    assert found.gist == "uninstall install no-change manager-deleted"
    assert found.line == ("after/test/kustomization.yaml", "namespace: qa")


JSON_PATCH = {"target": {"kind": "HelmRelease"}, "patch": "- {op: add, path: /spec/storageNamespace, value: x}"}
TO_TARGET = {"select": {"kind": "HelmRelease"}, "fieldPaths": ["spec.targetNamespace"], "options": {"create": True}}
OVERLAY_EDITS = {
    "patch deleted": (
        {"prod/db.yaml": None, "prod/kustomization.yaml": {"namespace": "prod", "resources": ["../base"]}},
        "upgrade no-change",
    ),
    "JSON patch": (overlay(patches=[JSON_PATCH]), "reinstall no-change storage-namespace-changed"),
    "patch for others": (
        overlay(patches=[JSON_PATCH | {"target": {"labelSelector": "tier in (web)"}}]),
        "no-change no-change",
    ),
    "patch that fails": (
        overlay(patches=[JSON_PATCH | {"patch": "- {op: remove, path: /spec/a/b}"}]),
        "unknown no-change unknown",
    ),
    "patch that deletes": (
        overlay(patches=[{"patch": text(BASE | {"$patch": "delete"})}]),
        "uninstall no-change manager-deleted",
    ),
    "prefix": (overlay(namePrefix="a-"), "uninstall install no-change manager-deleted"),
    "replacements": (overlay(replacements=[{"source": {}}]), "unknown no-change unknown"),
    "a plain replacement": (
        overlay(replacements=[{"source": {"fieldPath": "metadata.namespace"}, "targets": [TO_TARGET]}]),
        "reinstall no-change release-name-changed",
    ),
    "remote base": (overlay(resources=["../base", "example.com/x?ref=1"]), "unknown no-change no-change unknown"),
    "base file moved": (
        {"base/db.yaml": None, "base/x/db.yaml": BASE, "base/kustomization.yaml": {"resources": ["x/db.yaml"]}},
        "no-change no-change",
    ),
    "file no longer listed": (
        {"base/kustomization.yaml": "resources:\n# - db.yaml\n"},
        "uninstall uninstall manager-deleted manager-deleted",
    ),
}


@pytest.mark.parametrize(("edit", "gist"), OVERLAY_EDITS.values(), ids=OVERLAY_EDITS)
def test_an_edit_of_an_overlay(edit, gist):
    assert compare(OVERLAYS, OVERLAYS | edit).gist == gist


def test_a_base_outside_the_folder_is_followed():
    write("before", OVERLAYS), write("after", OVERLAYS | {"base/db.yaml": release(namespace=None, releaseName="pg")})
    assert report("--before", "before/test", "--after", "after/test").line == ("after/base/db.yaml", "releaseName: pg")


def test_one_clusters_copy_is_not_taken_for_anothers():
    both = {"prod/db.yaml": release(releaseName="a"), "test/db.yaml": release(releaseName="b")}
    found = compare(both, both | {"prod/db.yaml": None})
    assert (found.verdicts, found.releases[0]["release"]) == (["uninstall", "no-change"], "a")


def test_a_loose_file_can_move():
    assert compare({"a/db.yaml": release()}, {"b/c/release.yml": release()}).gist == "no-change"


def test_generated_values():
    generator = {"resources": ["db.yaml"], "configMapGenerator": [{"name": "v", "files": ["values.yaml=db.txt"]}]}
    files = {
        "kustomization.yaml": generator | {"namespace": "shop"},
        "db.yaml": release(valuesFrom=[{"kind": "ConfigMap", "name": "v"}]),
    }
    found = compare(files | {"db.txt": "port: 1"}, files | {"db.txt": "port: 2"})
    assert (found.gist, found.line) == ("upgrade", ("after/db.txt", "port: 2"))


UNLISTED = {"apps/kustomization.yaml": {"resources": []}}
SECRET = {"substituteFrom": [{"kind": "Secret", "name": "vars"}]}


def secret(value):
    return {"cluster/vars.yaml": obj("v1", "Secret", "vars", "flux-system", stringData={"NAME": value})}


FLUX_EDITS = {
    "untouched": ({}, {}, "no-change"),
    "commented out": ({}, UNLISTED, "uninstall manager-deleted"),
    "commented out long ago": (UNLISTED, UNLISTED | {"apps/db/app/db.yaml": []}, "no-releases"),
    "commented out with no pruning": (db_applier(prune=False), UNLISTED, "no-change release-orphaned"),
    "under a path that cannot be followed": (
        {"apps/db/ks.yaml": applier("db", "./db/app-in-an-artifact")},
        {"apps/db/app/db.yaml": release(namespace=None, releaseName="pg")},
        "reinstall release-name-changed",
    ),
    "target namespace": ({}, db_applier(targetNamespace="x"), "uninstall install manager-deleted"),
    "Kustomization renamed": ({}, db_applier("pg"), "reinstall manager-deleted"),
    "renamed with no pruning": (db_applier(prune=False), db_applier("pg"), "no-change"),
    "archived": (
        {},
        UNLISTED | {"apps/db/app/db.yaml": None, "archive/db.yaml": release()},
        "uninstall install manager-deleted",
    ),
    "variable set to another name": (
        named_by({"substitute": {"NAME": "db"}}),
        named_by({"substitute": {"NAME": "pg"}}),
        "reinstall release-name-changed",
    ),
    "variable set to the same name": ({}, named_by({"substitute": {"NAME": "db"}}), "no-change"),
    "secret variable changed": (named_by(SECRET) | secret("a"), named_by(SECRET) | secret("b"), "unknown unknown"),
    "secret variable untouched": (named_by(SECRET) | secret("a"), named_by(SECRET) | secret("a"), "no-change"),
}


@pytest.mark.parametrize(("start", "edit", "gist"), FLUX_EDITS.values(), ids=FLUX_EDITS)
def test_an_edit_under_flux(start, edit, gist):
    assert compare(FLUX | start, FLUX | start | edit).gist == gist


def test_a_kustomization_whose_folder_is_elsewhere():
    assert compare(applier("apps", "./apps"), []).gist == "unknown unknown"


@pytest.fixture
def repository():
    write(".", OVERLAYS | {".gitignore": "scratch/", "-odd name/db.yaml": release("odd")})
    Path("linked").symlink_to("test")
    Path("loop").symlink_to(".")
    git("init", "-q"), git("add", "-A"), git("commit", "-qm", "start")


@pytest.mark.usefixtures("repository")
class TestGit:
    def test_a_clean_tree_has_no_change(self):
        write(".", {"scratch/db.yaml": release("ignored")})
        assert set(report("--ref", "HEAD").verdicts) == {"no-change"}

    def test_edits_deletions_and_new_files_are_seen_and_left_alone(self):
        write(".", overlay(patches=[JSON_PATCH]) | {"new.yaml": release("new")})
        Path("-odd name/db.yaml").unlink()
        status = git("status", "--porcelain")
        assert report("--ref", "HEAD").verdicts == ["uninstall", "reinstall", "reinstall", "install", "no-change"]
        assert git("status", "--porcelain") == status

    def test_a_path_keeps_what_it_has_a_say_in(self, monkeypatch):
        write(".", {"base/db.yaml": release(namespace=None, releaseName="pg"), "other.yaml": text(release()) + "["})
        monkeypatch.chdir("prod")
        (found,) = report("--ref", "HEAD", ".").findings
        assert (found["namespace"], found["file"]) == ("prod", "base/db.yaml")

    def test_a_ref_or_a_path_is_never_an_option(self):
        for ref in ("--output=written", "--all", "^HEAD", "", "nowhere"):
            assert "is not a commit" in complaint(invoke("check", f"--ref={ref}"))
        assert not Path("written").exists()
        assert [each["release"] for each in report("--ref", "HEAD", "--", "-odd name").releases] == ["odd"]

    def test_a_mistyped_path_is_no_all_clear(self):
        assert "is neither in HEAD" in complaint(invoke("check", "--ref", "HEAD", "prud"))


def test_outside_a_repository():
    assert "git:" in complaint(invoke("check", "--ref", "HEAD"))
