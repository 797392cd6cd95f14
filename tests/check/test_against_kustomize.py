"""Whatever we render ourselves, without a doubt, is what the real kustomize renders.

HELMHOLD_KUSTOMIZE_CASES sets how many repositories are generated.
"""

import os
import random
import subprocess
from pathlib import Path

import yaml

from helmhold.check.inputs.disk import DiskTree
from helmhold.check.kustomize.modelled import Builder
from helmhold.check.managers.kinds import is_followed
from helmhold.check.manifests.files import Files
from helmhold.model.keys import Kind
from tests.check.support import labelled, obj, release, source, text, write

CASES = int(os.environ.get("HELMHOLD_KUSTOMIZE_CASES", "36"))
NAMES, NAMESPACES = ("db", "web"), (None, "shop", "store")
NO_HASH = {"disableNameSuffixHash": True}


class Generator:
    """Makes a base, a component and two overlays, from few enough names that the steps often meet."""

    def __init__(self, seed):
        self.random, self.files = random.Random(seed), {}
        self.namespace = self.pick(*NAMESPACES)

    def pick(self, *choices):
        return self.random.choice(choices)

    def some(self, odds, **makers):
        return {name: make() for name, make in makers.items() if self.random.random() < odds}

    def repository(self):
        objects = [
            labelled(release("db", self.namespace, values=self.values()), {"tier": "data"}),
            release("web", self.pick(*NAMESPACES)),
            source("HelmRepository", url="https://example.com"),
            obj("v1", "Namespace", "shop", None),
            obj("v1", "PersistentVolumeClaim", "db", self.namespace, spec={"accessModes": ["ReadWriteOnce"]}),
            obj("v1", "Service", "db", self.namespace),
        ]
        self.files["base/all.yaml"] = text(objects) + self.pick("", "---\n" + BLANKS)
        self.files["base/a.env"] = '# note\nA="quoted"\n  B=b=c\n'
        generator = {"name": "vars", "literals": ["C='x'", 'D="y'], "envs": ["a.env"], "files": ["key=a.env"]}
        generated = {"configMapGenerator": [generator], "secretGenerator": [generator]}
        self.layer("base", resources=["all.yaml"], **generated)
        self.layer("part", apiVersion="kustomize.config.k8s.io/v1alpha1", kind="Component")
        self.layer("middle", resources=["../base"], **self.some(0.5, components=lambda: ["../part"]))
        merged = {"name": "vars", "literals": ["A=new"], "behavior": self.pick("merge", "replace")}
        self.layer("top", resources=["../middle"], **self.some(0.3, configMapGenerator=lambda: [merged]))
        return self.files

    def layer(self, folder, **fields):
        steps = self.some(
            0.16,
            namespace=lambda: self.pick("shop", "store"),
            namePrefix=lambda: "a-",
            nameSuffix=lambda: "-z",
            commonLabels=lambda: {"tier": self.pick("data", "web")},
            labels=lambda: [{"pairs": {"team": "x"}}],
            commonAnnotations=lambda: {"note": "kept"},
            patchesStrategicMerge=lambda: [self.file(folder, self.merge("db", self.namespace))],
            patchesJson6902=lambda: [{"target": self.target() | {"name": "db"}, "patch": self.operations()}],
            replacements=lambda: [self.replacement()],
            transformers=lambda: [self.file(folder, self.transformer())],
        )
        patches = self.some(0.5, patches=lambda: [self.patch(folder) for _ in range(self.pick(1, 2))])
        self.files[f"{folder}/kustomization.yaml"] = fields | steps | patches | {"generatorOptions": NO_HASH}

    def file(self, folder, content):
        self.files[f"{folder}/{len(self.files)}.yaml"] = content
        return f"{len(self.files) - 1}.yaml"

    def values(self):
        return self.some(
            0.5,
            size=lambda: self.pick(1, "2", None, {}),
            hosts=lambda: self.pick([], ["a"], [{"name": "b", "port": self.pick(1, None)}]),
            cache=lambda: self.pick({"enabled": True}, {"port": None}, {"deep": {"er": 1}}, None),
        )

    def merge(self, name, namespace):
        directive = self.some(0.2, cache=lambda: self.pick({"$patch": "delete"}, {"$patch": "replace", "new": 1}))
        spec = {"values": self.values() | directive} | self.some(0.3, releaseName=lambda: "pg")
        return release(name, namespace) | {"spec": spec} | self.some(0.1, **{"$patch": lambda: "delete"})

    def target(self):
        return {"kind": "HelmRelease"} | self.some(
            0.2,
            name=lambda: self.pick("db", "a-db", "d.*", "db|web", "b"),
            namespace=lambda: self.pick("shop", "store", "default"),
            group=lambda: self.pick("helm.toolkit.fluxcd.io", "helm"),
            version=lambda: self.pick("v2", "v2beta1"),
            labelSelector=lambda: self.pick("tier=data", "tier!=data", "tier in (web)", "!team"),
            annotationSelector=lambda: "note=kept",
        )

    def operations(self):
        path = self.pick("/metadata/name", "/metadata/namespace", "/spec/releaseName", "/spec/values/hosts/-")
        return text([[{"op": self.pick("add", "replace", "replace"), "path": path, "value": self.pick("store", "pg")}]])

    def patch(self, folder):
        merge = self.merge(self.pick(*NAMES, "pg"), self.pick(*NAMESPACES))
        return self.pick(
            lambda: {"path": self.file(folder, self.merge("db", self.pick(self.namespace, self.namespace, "shop")))},
            lambda: {"patch": text(merge), "target": self.target()},
            lambda: {"patch": text(merge), "target": self.target(), "options": {"allowNameChange": True}},
            lambda: {"patch": self.operations(), "target": self.target()},
        )()

    def replacement(self):
        select = {"kind": "HelmRelease"} | self.some(0.3, name=lambda: "db", labelSelector=lambda: "tier=data")
        target = {"select": select, "fieldPaths": [self.pick("spec.targetNamespace", "spec.interval")]}
        more = self.some(0.7, options=lambda: {"create": True}) | self.some(0.3, reject=lambda: [{"name": "web"}])
        return {"source": {"kind": self.pick("Namespace", "HelmRepository")}, "targets": [target | more]}

    def transformer(self):
        specs = [{"path": "metadata/name", "kind": "Namespace", "create": True}]
        config = obj("builtin", "NamespaceTransformer", "move", self.pick("shop", "store"))
        return config | self.some(0.4, unsetOnly=lambda: True, fieldSpecs=lambda: specs)


# A key with nothing after it is not the same to kustomize as one with `null`.
BLANKS = text(release("blank", "shop")) + "  values:\n    a:\n    b: null\n    c:\n      d:\n    e:\n    - f:\n"


def in_order(objects):
    return sorted(
        objects, key=lambda each: (each["kind"], each["metadata"]["name"], str(each["metadata"].get("namespace")))
    )


def comparable(found):
    """`check` reads neither a Secret's type nor the line breaks in its base64, nor a Service's selector."""
    if found["kind"] == "Service":
        return found | {"spec": None}
    if found["kind"] != "Secret":
        return found
    return found | {"type": None, "data": {key: "".join(value.split()) for key, value in found["data"].items()}}


def test_generated_repositories(programs):
    compared = 0
    for seed in range(CASES):
        folder = Path(write(f"seed-{seed}", Generator(seed).repository()))
        ours = Builder(Files(DiskTree(folder))).built("top")
        if ours.gaps:
            continue
        real = subprocess.run((programs["kustomize"], "build", folder / "top"), capture_output=True, check=False)
        # A build that fails changes nothing in the cluster, so there is no silence to check.
        if not real.returncode:
            theirs = [each for each in yaml.load_all(real.stdout, yaml.CSafeLoader) if is_followed(Kind.of(each))]
            assert in_order(comparable(p.obj) for p in ours.objects) == in_order(map(comparable, theirs)), seed
            compared += 1
    assert compared > CASES // 3
