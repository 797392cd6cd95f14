"""What kustomize and Flux do between a repository and a cluster, with no tool installed."""

import pytest

from helmhold.check.model.variables import Variables
from tests.check.support import applier, compare, git, obj, release, report, source, text, write
from tests.check.test_charts import chart

DELETED, MOVED = "uninstall manager-deleted", "uninstall install manager-deleted"
RENAMED, UNKNOWN = "reinstall release-name-changed", "unknown unknown"
ALL = {"kind": "HelmRelease"}


def app(**fields):
    return {"apps/db.yaml": release(), "apps/kustomization.yaml": {"resources": ["db.yaml"]} | fields}


def namespace_transformer(name):
    return app(transformers=["move.yaml"]) | {"apps/move.yaml": obj("builtin", "NamespaceTransformer", "move", name)}


def bootstrapped(*appliers, **root):
    return {
        "cluster/flux-system/kustomization.yaml": {"resources": ["sync.yaml"]},
        "cluster/flux-system/sync.yaml": applier("flux-system", "./cluster", **root),
        "cluster/apps.yaml": list(appliers),
    }


def flux(fields=None, **spec):
    return app(**fields or {}) | bootstrapped(applier("apps", "./apps", **spec))


def variables(**values):
    return {"postBuild": {"substitute": values}}


def named(name, **spec):
    return flux(**spec) | {"apps/db.yaml": release(releaseName=name)}


def stages(path):
    overlays = {"stages/eu/old/kustomization.yaml": {"resources": ["../../../apps"]}, "stages/eu/new/a.yaml": []}
    return app() | overlays | bootstrapped(applier("apps", path), **variables(REGION="eu"))


def generated(*copies, path="./", name="apps", **more):
    spec = {"artifacts": [{"name": name, "copy": list(copies)}], **more}
    generator = obj("source.extensions.fluxcd.io/v1beta1", "ArtifactGenerator", "all", "flux-system", spec=spec)
    reader = applier("apps", path, sourceRef={"kind": "ExternalArtifact", "name": "apps"})
    return {"apps/db.yaml": release()} | bootstrapped(generator, reader)


def copy(origin, to="", **more):
    return {"from": f"@repo/{origin}", "to": f"@artifact/{to}", **more}


def handed_down(value):
    secret = obj("v1", "Secret", "vars", "flux-system", stringData={"TOP": value})
    child = applier("apps", "./apps", **variables(NAME="${TOP}"))
    root = {"postBuild": {"substituteFrom": [{"kind": "Secret", "name": "vars"}]}}
    return named("${NAME^^}") | bootstrapped(child, secret, **root)


def generated_further_down(value):
    taking = applier("apps", "./apps", postBuild={"substituteFrom": [{"kind": "ConfigMap", "name": "vars"}]})
    generator = {"namespace": "flux-system", "configMapGenerator": [{"name": "vars", "literals": [f"NAME={value}"]}]}
    deeper = {"infra/vars.yaml": applier("vars", "./vars"), "vars/kustomization.yaml": generator}
    return named("${NAME}") | deeper | bootstrapped(taking, applier("infra", "./infra"))


def fetching(**spec):
    repository = source("GitRepository", "flux-system", url="https://example.com/a.git")
    repository["metadata"]["namespace"] = "flux-system"
    return flux() | {"cluster/source.yaml": repository | {"spec": repository["spec"] | spec}}


def moved_under(ignoring, path):
    files = ignoring | {"apps/kustomization.yaml": None}
    return files, files | {"apps/db.yaml": None, path: release()}


def operated(kind, **spec):
    return flux() | {"cluster/operator.yaml": obj("fluxcd.controlplane.io/v1", kind, "flux", spec=spec)}


NOTED = "unknown no-change unknown"
TO_STORE = "- {op: replace, path: /metadata/namespace, value: store}"
RENAMING = {"target": ALL, "patch": text(release("orders"))}
LISTED = {"cluster/kustomization.yaml": {"resources": ["flux-system", "apps.yaml"]}}
PATCHED_ROOT = flux() | {
    "cluster/flux-system/sync.yaml": applier("flux-system", "./${WHERE}"),
    "cluster/kustomization.yaml": LISTED["cluster/kustomization.yaml"]
    | {"patches": [{"patch": text(applier("flux-system", "./cluster"))}]},
}
EVERYTHING = copy("apps/**")
STITCHED = generated(copy("base"), copy("envs/prod/**", "env/"), path="./env") | {
    "apps/db.yaml": None,
    "base/db.yaml": release(),
    "base/kustomization.yaml": {"resources": ["db.yaml"]},
    "envs/prod/kustomization.yaml": {"resources": ["../base"]},
}
BY_PATTERN = generated(copy("teams/{team}/**"), name="{team}", pathPattern="@repo/teams/{team}") | {
    "apps/db.yaml": None,
    "teams/Apps/db.yaml": release(),
}
CASES = {
    "a patch that may rename": (app(), app(patches=[RENAMING | {"options": {"allowNameChange": True}}]), MOVED),
    "a patch that may not": (app(), app(patches=[RENAMING]), "no-change"),
    "patchesJson6902 run after the namespace is set": (
        app(namespace="shop"),
        app(namespace="shop", patchesJson6902=[{"target": ALL | {"name": "db"}, "patch": TO_STORE}]),
        MOVED,
    ),
    "patches run before it": (
        app(namespace="shop"),
        app(namespace="shop", patches=[{"target": ALL, "patch": TO_STORE}]),
        "no-change",
    ),
    "a NamespaceTransformer": (namespace_transformer("shop"), namespace_transformer("store"), MOVED),
    "a target that would take for ever to match": (
        app(),
        app(patches=[{"target": {"name": "(.*)*(.*)*x"}, "patch": TO_STORE}]),
        UNKNOWN,
    ),
    "Flux's prefix": (flux(), flux(namePrefix="a-"), MOVED),
    "Flux's suffix": (flux(), flux(nameSuffix="-z"), MOVED),
    "Flux's prefix replaces the folder's": (
        flux({"namePrefix": "a-"}),
        flux({"namePrefix": "b-"}, namePrefix="a-"),
        "no-change",
    ),
    "Flux's patches run before the folder's namespace": (
        flux({"namespace": "shop"}),
        flux({"namespace": "shop"}, patches=[{"target": ALL, "patch": TO_STORE}]),
        "no-change",
    ),
    "commonMetadata spares it": (
        flux(commonMetadata={"labels": {"kustomize.toolkit.fluxcd.io/prune": "disabled"}}),
        flux({"resources": []}),
        "no-change release-orphaned",
    ),
    "renamed beside flux-system": (flux(), app() | bootstrapped(applier("all", "./apps")), "reinstall manager-deleted"),
    "renamed where flux-system does not prune": (
        flux() | bootstrapped(applier("apps", "./apps"), prune=False),
        app() | bootstrapped(applier("all", "./apps"), prune=False),
        "no-change",
    ),
    "flux-system patches what it applies": (
        flux(),
        app()
        | bootstrapped(
            applier("apps", "./apps"), patches=[{"patch": text(applier("apps", "./apps", namePrefix="a-"))}]
        ),
        MOVED,
    ),
    "flux-system is pointed at another folder": (
        flux() | LISTED,
        flux() | LISTED | {"cluster/flux-system/sync.yaml": applier("flux-system", "./new"), "new/a.yaml": []},
        DELETED,
    ),
    "flux-system gets its own path from a patch": (PATCHED_ROOT, PATCHED_ROOT, "no-change"),
    "a release becomes local to the build": (
        app(),
        app(commonAnnotations={"config.kubernetes.io/local-config": "true"}),
        DELETED,
    ),
    "Flux applies hidden folders": (
        flux() | {"apps/kustomization.yaml": None},
        flux() | {"apps/kustomization.yaml": None, "apps/db.yaml": None, "apps/.old/db.yaml": release()},
        "no-change",
    ),
    "part of a variable": (named("${A:0:2}", **variables(A="db-1")), named("${A:0:2}", **variables(A="pg-1")), RENAMED),
    "another part of it": (
        named("${A:0:2}", **variables(A="db-1")),
        named("${A:0:2}", **variables(A="db-2")),
        "no-change",
    ),
    "an expression that we do not evaluate": (
        named("${A#[a-z]}", **variables(A="xdb")),
        named("${A#[a-z]}", **variables(A="xpg")),
        UNKNOWN,
    ),
    "a secret that is handed down": (handed_down("a"), handed_down("b"), UNKNOWN),
    "a variable that is generated further down": (generated_further_down("db"), generated_further_down("pg"), RENAMED),
    "a variable in a path": (stages("./stages/${REGION}/old"), stages("./stages/${REGION}/new"), DELETED),
    "the same path spelled out": (stages("./stages/${REGION}/old"), stages("./stages/eu/old"), "no-change"),
    "the source ignores more": (fetching(), fetching(ignore="/apps"), UNKNOWN),
    "the source moves to SSH": (fetching(), fetching(url="ssh://git@example.com/a"), "no-change"),
    ".sourceignore": (flux(), flux() | {".sourceignore": "apps/\n"}, NOTED),
    "a file moves under it": (*moved_under(flux() | {".sourceignore": "off/\n"}, "apps/off/db.yaml"), NOTED),
    "or under the source's own": (*moved_under(fetching(ignore="/apps/**/*.off.yaml"), "apps/db.off.yaml"), NOTED),
    "or under an exception": (*moved_under(flux() | {".sourceignore": "/*\n!/apps/"}, "apps/a/db.yaml"), "no-change"),
    "a FluxInstance applies another folder": (
        operated("FluxInstance", sync={"path": "cluster"}),
        operated("FluxInstance", sync={"path": "other"}),
        NOTED,
    ),
    "a FluxInstance gets a new version": (
        operated("FluxInstance", sync={"path": "cluster"}),
        operated("FluxInstance", sync={"path": "cluster"}, distribution={"version": "2.x"}),
        "no-change",
    ),
    "a Kustomization leaves a ResourceSet": (
        operated("ResourceSet", resources=[applier("more", "./more")]),
        operated("ResourceSet", resources=[]),
        NOTED,
    ),
    "an artifact's reader is deleted": (generated(EVERYTHING), generated(EVERYTHING) | bootstrapped(), DELETED),
    "an artifact excludes it": (
        generated(EVERYTHING),
        generated(copy("apps/**", exclude=["**/{db,pg}.yaml"])),
        DELETED,
    ),
    "an artifact is laid out anew": (
        generated(EVERYTHING),
        generated(copy("apps", "x/"), path="./x/apps"),
        "no-change",
    ),
    "a glob keeps the folder": (generated(EVERYTHING), generated(copy("apps/*.yaml"), path="./apps"), "no-change"),
    "an artifact from two folders": (
        STITCHED,
        STITCHED | {"envs/prod/kustomization.yaml": {"resources": ["../base"], "namespace": "store"}},
        MOVED,
    ),
    "an artifact for each folder": (
        BY_PATTERN,
        BY_PATTERN | {"teams/Apps/db.yaml": release(releaseName="pg")},
        RENAMED,
    ),
    "an artifact with merged files": (
        generated(EVERYTHING),
        generated(EVERYTHING, copy("apps/db.yaml", strategy="Merge")),
        "unknown unknown unknown unknown",
    ),
    "a path that is newly missing": (flux(), flux({"resources": ["db.yaml", "typo.yaml"]}), "no-change build-fails"),
    "a missing path is corrected": (flux({"resources": ["db.yaml", "typo.yaml"]}), flux(), "no-change"),
    "a submodule is no longer listed": (
        flux({"resources": ["db.yaml", "vendor/x"]}) | {".gitmodules": '[submodule "v"]\n\tpath = apps/vendor\n'},
        flux(),
        "unknown no-change unknown",
    ),
    "a remote resource gets a namespace": (
        app(resources=["https://example.com/a.yaml"]),
        app(resources=["https://example.com/a.yaml"], namespace="store"),
        UNKNOWN,
    ),
}


@pytest.mark.parametrize(("before", "after", "gist"), CASES.values(), ids=CASES)
def test_a_change(before, after, gist):
    assert compare(before, after).gist == gist


def test_a_release_in_an_artifact_points_into_the_repository():
    found = compare(STITCHED, STITCHED | {"base/db.yaml": release(releaseName="pg")})
    assert found.line == ("after/base/db.yaml", "releaseName: pg")


def test_the_source_of_a_variable_has_a_say_in_a_release():
    write(".", generated_further_down("db"))
    git("init", "-q"), git("add", "-A"), git("commit", "-qm", "start")
    write(".", generated_further_down("pg"))
    assert report("--ref", "HEAD", "vars").gist == RENAMED


def test_a_chart_in_an_artifact():
    user = release(chart=None, chartRef={"kind": "ExternalArtifact", "name": "db", "namespace": "flux-system"})
    files = generated(copy("charts/db/**"), name="db")
    files["cluster/apps.yaml"][1] = user
    sides = (files | {"apps/db.yaml": None} | chart(name, "charts/db/") for name in ("db", "pg"))
    assert compare(*sides).gist == "reinstall chart-name-changed"


# The right side of each is what Flux's own library gives.
EXPRESSIONS = {
    "${A}": "prod-eu-west",
    "${#A}": 12,
    "${A^}/${A^^}/${B,}/${B,,}": "Prod-eu-west/PROD-EU-WEST/aBC/abc",
    "${A:5}/${A:0:4}/${A:99}/${A:x}": "eu-west/prod//prod-eu-west",
    "${A#*-}/${A##*-}/${A%-*}/${A%%-*}": "eu-west/west/prod-eu/prod",
    "${A/-/.}+${A//-/.}+${A/#prod/dev}+${A/%west/east}": "prod.eu-west+prod.eu.west+dev-eu-west+prod-eu-east",
    "${A//-/}+${A/*/x}": "prodeuwest+prod-eu-west",
    "${NONE:-a}${NONE:=b}${NONE=c}${EMPTY:-d}${NONE:+e}${NONE:?f}": "abcdef",
    "${B:+e}": "ABC",
    "${NONE:-${B}-${A:0:1}}": "ABC-p",
    "$${A} $A $$": "${A} $A $",
    "${EMPTY}": None,
    "${ON}": True,
    "${QUOTED}": "00",
    "a: ${ON}": "a: true",
}
# Flux fails on these, or we do not evaluate them.
LEFT_ALONE = ("${NONE}", "${NONE^^}", "${A-x}", "${A:1:-1}", "${A#[a-p]}", "${A", "${}", "${A:-" * 50)


@pytest.mark.parametrize(("written", "value"), [*EXPRESSIONS.items(), *((each, each) for each in LEFT_ALONE)])
def test_substitution(written, value):
    known = Variables({"A": "prod-eu-west", "B": "ABC", "EMPTY": "", "ON": "true", "QUOTED": '"00"'})
    assert known.filled_in(written) == value
