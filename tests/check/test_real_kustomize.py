"""Builds that go to the real kustomize, and what it is never allowed to do."""

from pathlib import Path

import pytest

from helmhold.check.inputs import programs
from tests.check.support import applier, compare, complaint, git, obj, release, report, run, text, write
from tests.support.rig import invoke


def builtin(kind, **fields):
    return obj("builtin", kind, "step", None, **fields)


def app(**fields):
    return {"app/db.yaml": release(), "app/kustomization.yaml": {"resources": ["db.yaml"]} | fields}


def named_by_an_account(name):
    """We read no ServiceAccounts, so only the real tool can follow this."""
    target = {"select": {"kind": "HelmRelease"}, "fieldPaths": ["spec.releaseName"], "options": {"create": True}}
    replacements = [{"source": {"kind": "ServiceAccount"}, "targets": [target]}]
    return app(resources=["db.yaml", "svc.yaml"], replacements=replacements) | {
        "app/svc.yaml": obj("v1", "ServiceAccount", name)
    }


def prefixed(prefix):
    step = builtin("PrefixTransformer", prefix=prefix, fieldSpecs=[{"path": "metadata/name"}])
    return app(transformers=["step.yaml"]) | {"app/step.yaml": step}


@pytest.mark.parametrize("tool", ["kustomize", "kubectl"])
def test_either_tool_follows_what_we_do_not_model(install, tool):
    install(tool)
    found = compare(named_by_an_account("db"), named_by_an_account("pg"))
    assert (found.gist, found.releases[0]["file"]) == ("reinstall release-name-changed", "after/app/db.yaml")


def test_with_neither_it_is_unknown_with_the_reason_and_the_cure():
    (finding,) = compare(named_by_an_account("db"), named_by_an_account("pg")).findings
    assert finding["rule"] == "unknown"
    assert "`replacements`" in finding["message"]
    assert finding["fix"].startswith("Install kustomize or kubectl")


def test_such_a_build_is_no_news_while_nothing_in_it_changes():
    files = named_by_an_account("db")
    assert compare(files, files | {"other.yaml": release("web")}).gist == "install no-change"


def test_such_a_build_with_only_values_in_it():
    values = {"app/db.yaml": obj("v1", "ConfigMap", "values")}
    assert compare(prefixed("a-") | values, prefixed("b-") | values).gist == "unknown unknown"


def test_a_deletion_from_such_a_build_is_still_critical():
    after = prefixed("a-") | app(resources=[], transformers=["step.yaml"])
    assert compare(prefixed("a-"), after).gist == "uninstall manager-deleted"


def test_a_prefix_that_only_moves_into_a_transformer(install):
    before = app(namePrefix="a-")
    assert compare(before, prefixed("a-")).gist == "unknown install unknown"
    install("kustomize")
    assert compare(before, prefixed("a-")).gist == "no-change"


def test_the_doubt_reaches_what_a_kustomization_in_that_build_applies(install):
    def files(prefix):
        cluster = prefixed(prefix) | {"app/db.yaml": applier("db", "./db")}
        return cluster | {"db/db.yaml": release()}

    assert compare(files("a-"), files("b-")).gist == "unknown unknown"
    install("kustomize")
    assert compare(files("a-"), files("b-")).gist == "reinstall manager-deleted"


def test_a_commit_is_built_with_what_flux_adds_and_nothing_is_written(install):
    install("kustomize")
    write(".", named_by_an_account("db") | {"cluster/app.yaml": applier("app", "./app", targetNamespace="store")})
    git("init", "-q"), git("add", "-A"), git("commit", "-qm", "start")
    write(".", named_by_an_account("pg"))
    (finding,) = report("--ref", "HEAD", "app/svc.yaml").findings
    assert (finding["namespace"], finding["rule"]) == ("store", "release-name-changed")
    assert git("status", "--porcelain") == " M app/svc.yaml\n"


def test_the_source_of_a_replacement_has_a_say_in_its_target():
    def named(name):
        files = named_by_an_account(name) | {"app/svc.yaml": obj("v1", "Service", name)}
        files["app/kustomization.yaml"]["replacements"][0]["source"]["kind"] = "Service"
        return files

    write(".", named("db"))
    git("init", "-q"), git("add", "-A"), git("commit", "-qm", "start")
    write(".", named("pg"))
    assert report("--ref", "HEAD", "app/svc.yaml").rules == ["release-name-changed"]


def test_a_base_above_the_folder_is_copied_too(install):
    install("kustomize")
    overlay = {"prod/kustomization.yaml": {"resources": ["../app"]}}
    write("before", overlay | prefixed("a-")), write("after", overlay | prefixed("b-"))
    assert report("--before", "before/prod", "--after", "after/prod").gist == "uninstall install manager-deleted"


def test_a_failed_build_quotes_nothing(install):
    install("kustomize")
    found = compare(app(), app(transformers=[text(builtin("PatchTransformer", patch="hunter2"))]))
    assert (found.gist, "kustomize fails" in found.text, "hunter2" in found.text) == ("unknown unknown", True, False)


def test_a_build_that_hangs_is_ended(install, monkeypatch):
    Path("slow").write_text("#!/bin/sh\nexec /bin/sleep 100\n"), Path("slow").chmod(0o755)
    install(kustomize=Path("slow").absolute())
    monkeypatch.setattr(programs, "MAX_SECONDS", 0.1)
    assert "kustomize takes more than" in compare(app(), prefixed("a-")).text


def test_a_program_in_the_repository_is_not_run(monkeypatch):
    Path("kustomize").write_text(f"#!/bin/sh\n: > {Path('ran').absolute()}\n"), Path("kustomize").chmod(0o755)
    monkeypatch.setenv("PATH", ".:")
    assert compare(app(), prefixed("a-")).gist == "unknown unknown"
    assert not Path("ran").exists()


def ways_to_name(place):
    """Every field through which kustomize reads a file. `vars` makes the build one for the real tool."""
    fields = [
        *({name: [place]} for name in ("resources", "components", "transformers", "generators", "validators")),
        *({name: [place]} for name in ("crds", "configurations", "patchesStrategicMerge")),
        *({name: [{"path": place}]} for name in ("patches", "patchesJson6902", "replacements")),
        *({"configMapGenerator": [{"name": "c", part: [place]}]} for part in ("files", "envs")),
        {"secretGenerator": [{"name": "c", "files": [f"key={place}"]}]},
        {"openapi": {"path": place}},
        {"patches": [{"PATH": place}]},
        {"Resources": [place]},
        {"transformers": [text(builtin("PatchTransformer", path=place))]},
        {"transformers": [text(builtin("PatchStrategicMergeTransformer", paths=[place]))]},
        {"transformers": [text(builtin("ReplacementTransformer", Replacements=[{"Path": place}]))]},
        {"transformers": [text(builtin("PatchTransformer", **{"<<": {"path": place}}))]},
        {"generators": [text(builtin("ConfigMapGenerator", files=[place]))]},
    ]
    variable = {"name": "A", "objref": {"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "name": "db"}}
    return [app(vars=[variable], **each) for each in fields]


def test_no_field_makes_it_use_the_network(install, server):
    install("kustomize")
    for files in ways_to_name(f"{server.url}/db"):
        assert "unknown" in compare(app(), files).rules
    assert server.asked == []


def test_no_field_makes_it_read_outside_the_repository(install, tmp_path_factory):
    install("kustomize")
    outside = write(tmp_path_factory.mktemp("outside"), release(releaseName="leaked")) / "all.yaml"
    write(".", app())
    git("init", "-q"), git("add", "-A"), git("commit", "-qm", "start")
    climbing = "../" * 30 + str(outside).lstrip("/")
    # An absolute path is refused by the same test as a URL, so the first few fields stand for the rest.
    absolute = ways_to_name(str(outside))[:3]
    for files in (*absolute, *ways_to_name(climbing), app(patchesStrategicMerge=[f"a\n/{climbing}"])):
        write(".", files)
        assert "leaked" not in invoke("check", "--ref", "HEAD").output


@pytest.mark.parametrize("way", ["absolute", "climbing", "link", "linked folder", ".git"])
def test_a_folder_in_a_repository_reads_nothing_outside_it(tmp_path_factory, way):
    git("init", "-q")
    outside = write(tmp_path_factory.mktemp("outside"), {"env": "NAME=leaked"}) / "env"
    write(".", {".git/env": "NAME=leaked", "inside.env": "NAME=inside"}), write("after", {})
    Path("after/link").symlink_to(outside), Path("after/folder").symlink_to(outside.parent)
    names = {"absolute": str(outside), "climbing": "../" * 30 + str(outside)[1:], ".git": "../../.git/env"}

    def printed(name):
        taking = applier("db", "./db", postBuild={"substituteFrom": [{"kind": "ConfigMap", "name": "vars"}]})
        files = app(configMapGenerator=[{"name": "vars", "envs": [name]}]) | {"app/db.yaml": taking}
        return compare(release(), files | {"db/db.yaml": release("${NAME}")}).text

    assert "inside" in printed("../../inside.env")
    assert "leaked" not in printed((names | {"link": "../link", "linked folder": "../folder/env"})[way])


def test_remote_resources_are_fetched_when_asked(install, server):
    sides = [app(resources=["db.yaml", f"{server.url}/{name}"]) for name in ("old", "new")]
    assert "needs kustomize or kubectl" in complaint(run(*sides, "--fetch-remote"))
    install("kustomize")
    assert (compare(*sides).gist, server.asked) == ("unknown no-change unknown", [])
    assert compare(*sides, "--fetch-remote").gist == "reinstall no-change release-name-changed"


FUNCTION = {"config.kubernetes.io/function": "exec: {path: ./plugin.sh}"}


@pytest.mark.parametrize(
    "fields",
    [
        {
            "transformers": [
                text(obj("example.com/v1", "Plugin", "p") | {"metadata": {"name": "p", "annotations": FUNCTION}})
            ]
        },
        {"generators": [text(builtin("ConfigMapGenerator") | {"metadata": {"name": "p", "annotations": FUNCTION}})]},
        {"generators": [text(builtin("HelmChartInflationGenerator"))]},
        {"helmCharts": [{"name": "db"}]},
    ],
)
def test_no_plugin_function_or_helm_is_run(install, fields):
    install("kustomize", "helm")
    write("after", {"app/plugin.sh": f"#!/bin/sh\n: > {Path('ran').absolute()}\n"})
    Path("after/app/plugin.sh").chmod(0o755)
    found = compare(app(), app(**fields))
    assert set(found.verdicts) == {"unknown"}
    assert "is not given to kustomize because it would run" in found.text
    assert not Path("ran").exists()
