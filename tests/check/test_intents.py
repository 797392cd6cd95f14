"""The Intent that `check` prints, and what one allows."""

import textwrap
from datetime import UTC, datetime

import pytest
import yaml

from helmhold.check.inputs.sources import from_paths
from helmhold.check.managers.flux.targets import FLUX, as_installed
from helmhold.check.run import Options, check_live
from helmhold.model.patches import apply_merge_patch
from tests.check.support import compare, complaint, obj, release, run, write
from tests.check.test_argocd import application, parent
from tests.check.test_data import DATA, MOUNTING, annotated, applied, claim, stateful_set, switched, switching
from tests.check.test_secrets_and_addresses import APP, balancer, secret
from tests.check.test_what_fails import OFF, OWN, bucket, clusters, database, flux, loose, stored

IN_STORE, STORE = release(namespace="store"), obj("v1", "Namespace", "store", None)


def intent(action="remove", name="retire", namespace="shop", **spec):
    spec = {"release": "db", "action": action, "reason": "Retired", "expires": "2999-01-01T00:00:00Z"} | spec
    return obj("helmhold.dev/v1", "Intent", name, namespace, spec=spec)


def helm_app(name):
    return application(name, source={"helm": {"releaseName": "pg"}})


# Each has the namespace of the Intent, and its spec.
LOSSES = {
    "a removal": (flux(release()), flux(), "shop", {"action": "remove"}),
    "with a claim that it mounts": (
        flux(release(values=MOUNTING), claim()),
        flux(),
        "shop",
        {"action": "remove", "claims": ["media"]},
    ),
    "with its Namespace": (flux(IN_STORE, STORE), flux(), "flux-system", {"action": "remove", "namespace": "store"}),
    "a new name": (flux(release()), flux(release(releaseName="pg")), "shop", {"action": "migrate"}),
    "a renamed HelmRelease": (flux(release()), flux(release("pg")), "shop", {"action": "migrate"}),
    "in another file": (
        flux(release(values={"port": 1})),
        flux() | {"apps/pg.yaml": release("pg", values={"port": 1})},
        "shop",
        {"action": "migrate"},
    ),
    "that names the old one": (
        flux(release()),
        flux() | {"apps/pg.yaml": annotated(release("pg"), {"helmhold.dev/replaces": "db"})},
        "shop",
        {"action": "migrate"},
    ),
    "an unrelated new one": (flux(release()), flux() | {"apps/pg.yaml": release("pg")}, "shop", {"action": "remove"}),
    "a claim beside it": (
        flux(release(values=MOUNTING), claim()),
        flux(release(values=MOUNTING)),
        "shop",
        {"action": "drop", "claims": ["media"]},
    ),
    "a claim in its values": (
        flux(release(values=stored(files=OWN))),
        flux(release()),
        "shop",
        {"action": "drop", "claims": ["db-files"]},
    ),
    "a database": (flux(database("db")), flux(), "shop", {"action": "drop", "objects": ["Cluster/db"]}),
    "a Secret": (
        flux(APP, secret()),
        flux(APP),
        "shop",
        {"action": "drop", "release": "login", "objects": ["Secret/login"]},
    ),
    "an address": (flux(balancer("db")), flux(), "shop", {"action": "drop", "objects": ["Service/db"]}),
    "a StatefulSet of no release": (
        flux(apply_merge_patch(stateful_set(replicas=1), {"metadata": {"namespace": "shop"}})),
        flux(),
        "shop",
        {"action": "drop", "claims": ["data-db-0"], "objects": ["StatefulSet/db"]},
    ),
    "a bucket": (
        flux(bucket()),
        flux(),
        None,
        {"release": "invoices", "action": "drop", "objects": ["Bucket/invoices"]},
    ),
    "an Application": (parent(helm_app("db")), parent(), "argocd", {"action": "remove", "namespace": "shop"}),
    "an Application's StatefulSet": (
        parent(stateful_set(replicas=2)),
        parent(),
        "argocd",
        {"release": "root", "namespace": "shop", "action": "drop", "claims": ["data-db-0", "data-db-1"]},
    ),
}


def printed(output):
    block = output.partition("to the same cluster:\n\n")[2].partition("\n\n")[0]
    return list(yaml.safe_load_all(textwrap.dedent(block)))


@pytest.mark.parametrize(("before", "after", "namespace", "spec"), LOSSES.values(), ids=LOSSES)
def test_the_printed_intent_makes_it_pass_and_the_loss_is_still_shown(before, after, namespace, spec):
    asked = compare(before, after)
    (manifest,) = printed(run(before, after).stdout)
    assert asked.exit_code == 1
    assert manifest["metadata"].get("namespace") == namespace
    assert manifest["spec"] == {"release": "db"} | spec | {
        part: manifest["spec"][part] for part in ("reason", "expires")
    }
    assert ("annotations" in manifest["metadata"]) == (namespace == "argocd")

    allowed = compare(before, after | {"apps/intent.yaml": manifest})
    assert (allowed.exit_code, allowed.gist) == (0, asked.gist)
    assert [each["message"] for each in allowed.findings] == [each["message"] for each in asked.findings]
    assert {(each["severity"], *each["allowedBy"]) for each in allowed.findings} == {
        ("info", manifest["metadata"]["name"])
    }


def test_a_rendered_chart_gives_the_exact_claims(install):
    install("helm")
    (finding,) = compare(*switched(switching([DATA, stateful_set(replicas=2)]))).findings
    assert set(finding["intent"]["spec"]["claims"]) == {"data", "data-db-0", "data-db-1"}


def test_no_removal_is_offered_for_a_renamed_kustomization():
    (finding,) = compare(applied(), applied(name="all")).findings
    assert (finding["severity"], finding["intent"]) == ("critical", None)


def test_markdown_and_annotations_have_it_too():
    sides = flux(release()), flux()
    assert [each["kind"] for each in printed(run(*sides, "-o", "markdown").stdout)] == ["Intent"]
    assert "%0Akind: Intent%0A" in run(*sides, "-o", "github").stdout


DB, MOUNTS = release(), release(values=MOUNTING)
EXPIRED = intent(expires="2020-01-01T00:00:00Z")
CASES = {
    "for another release": (flux(DB), flux(intent(release="pg")), "manager-deleted! intent-unmatched"),
    "in another namespace": (flux(DB), flux(intent(namespace="store")), "manager-deleted! intent-unmatched"),
    "in a file that is not applied": (
        flux(DB),
        flux() | {"notes/a.yaml": intent()},
        "manager-deleted! intent-unmatched",
    ),
    "for a move, not a removal": (flux(DB), flux(intent("migrate")), "manager-deleted!"),
    "for less than goes": (flux(MOUNTS, claim()), flux(intent()), "data-deleted! manager-deleted"),
    "for another claim": (flux(MOUNTS, claim()), flux(MOUNTS, intent("drop", claims=["logs"])), "data-deleted!"),
    "for a move that also drops storage": (
        flux(DB),
        flux(release(releaseName="pg", values=stored(**OFF)), intent("migrate")),
        "unknown! release-name-changed",
    ),
    "for a name that cannot be told": (flux(DB), flux(release(releaseName="${NAME}"), intent("migrate")), "unknown"),
    "expired": (flux(DB), flux(EXPIRED), "manager-deleted! intent-expired"),
    "expired and forgotten": (flux(EXPIRED), flux(EXPIRED), "intent-expired"),
    "with no loss": (flux(DB), flux(DB, intent()), "intent-unmatched"),
    "left over": (flux(DB, intent()), flux(intent()), "manager-deleted!"),
    "left over, with a new name": (flux(DB, intent()), flux(intent(name="again", reason="Again")), "manager-deleted!"),
    "renewed": (flux(DB, intent()), flux(intent(expires="2999-02-01T00:00:00Z")), "manager-deleted"),
}


@pytest.mark.parametrize(("before", "after", "graded"), CASES.values(), ids=CASES)
def test_an_intent(before, after, graded):
    found = compare(before, after)
    assert (found.graded, found.exit_code) == (graded, int("!" in graded))


def test_one_in_the_application_that_prunes_is_warned_that_an_older_argo_cd_needs_an_earlier_wave():
    before = parent(stateful_set(replicas=2))
    (asked,) = compare(before, parent()).findings
    late = apply_merge_patch(asked["intent"], {"metadata": {"annotations": None}})
    for written, severity in ((late, "warning"), (asked["intent"], "info")):
        found = compare(before, parent(written))
        (finding,) = found.findings
        assert (finding["severity"], found.exit_code, "sync-wave" in finding["fix"]) == (severity, 0, written is late)


def test_a_move_to_another_namespace_is_told_to_name_the_pair():
    charts = {"chart": {"spec": {"sourceRef": {"namespace": "flux-system"}}}}
    moved = release(namespace="store", **charts)
    for new, is_told in ((moved, True), (annotated(moved, {"helmhold.dev/replaces": "shop/db"}), False)):
        (finding,) = compare(flux(release(**charts)), flux(new, intent("migrate"))).findings
        assert ("helmhold.dev/replaces" in finding["message"]) == is_told


def test_a_spent_intent_is_not_printed_again():
    spent = compare(flux(DB), flux()).findings[0]["intent"]
    (finding,) = compare(flux(DB, spent), flux(spent)).findings
    assert "was there before this change" in finding["fix"]
    assert compare(flux(DB, spent), flux(spent, finding["intent"])).exit_code == 0


@pytest.mark.parametrize(("folder", "code"), [("prod", 0), ("staging", 1)])
def test_it_has_to_be_in_the_cluster_that_loses_the_release(folder, code):
    before, after = clusters(loose, "prod", "staging")
    assert compare(before, after | {f"{folder}/intent.yaml": intent()}).exit_code == code


def test_a_malformed_one_is_an_error_with_its_place():
    assert "after/all.yaml:1: Intent retire is malformed" in complaint(run(DB, intent("drop")))


@pytest.mark.parametrize(("state", "is_allowed"), [("waiting", True), ("used", False), ("expired", False)])
def test_a_cluster_says_whether_it_was_used(state, is_allowed):
    live = intent("migrate") | {"status": {"state": state}}

    class Facts:
        """What `check` has read from a cluster."""

        def get(self, key):
            return live if key.kind == "Intent" else None

        refused = ()

        def all_of(self, kind):
            return [DB]

        def installed(self, manager):
            return FLUX.installed(as_installed(manager))

    manifests = from_paths([write("after", [release(releaseName="pg"), intent("migrate")])])
    (finding,) = check_live(Facts(), manifests, Options(now=datetime(2030, 1, 1, tzinfo=UTC))).findings
    assert bool(finding.allowed_by) == is_allowed
