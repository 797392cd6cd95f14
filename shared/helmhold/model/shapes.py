"""The kinds that `check` reads, and the types of the fields that it reads in them.

An object from a cluster has passed its schema. One from a file has not.
"""

from typing import Any

from helmhold.model.base import Json
from helmhold.model.documents import FieldPath
from helmhold.model.keys import CONFIG_MAP, HELM_RELEASE, K3S_CHART, NAMESPACE, SECRET, SUMMARY, Kind

_SOURCES = "source.toolkit.fluxcd.io"

FLUX_KUSTOMIZATION = Kind("kustomize.toolkit.fluxcd.io", "Kustomization")
PROFILES = (Kind(SUMMARY.group, "ClusterProfile"), Kind(SUMMARY.group, "Profile"))
CLUSTERS = (Kind("lib.projectsveltos.io", "SveltosCluster"), Kind("cluster.x-k8s.io", "Cluster"))
# Each makes a Secret, by default of its own name.
SECRET_MAKERS = (Kind("bitnami.com", "SealedSecret"), Kind("external-secrets.io", "ExternalSecret"))
MANAGER_KINDS = (HELM_RELEASE, K3S_CHART, SUMMARY, *PROFILES)
CLUSTER_SCOPED = (NAMESPACE, PROFILES[0])


def _strings(*names: str) -> Json:
    return dict.fromkeys(names, str)


# A type, a mapping of field names to shapes, or a list of the one shape of its items.
_REFERENCE = _strings("apiVersion", "kind", "name", "namespace")
_METADATA = _strings("name", "namespace") | {"labels": dict, "annotations": dict, "finalizers": list}
_CHART = _strings("chart") | {"sourceRef": _REFERENCE, "valuesFiles": [str]}
_ACTION = {"remediation": {"retries": (int, str)}, "strategy": dict}
TARGET = _strings("group", "version", "kind", "name", "namespace", "labelSelector", "annotationSelector")
_PATCH = _strings("patch", "path") | {"target": TARGET}
_GENERATOR = _strings("name", "namespace", "behavior") | {"files": [str], "literals": [str], "envs": [str]}
_BUILD = _strings("namePrefix", "nameSuffix") | {
    "components": [str],
    "patches": [(_PATCH, str)],
    "patchesJson6902": [_PATCH | {"patch": (str, list)}],
    "patchesStrategicMerge": [(dict, str)],
}
_PROFILE = {
    "helmCharts": [_strings("releaseName", "releaseNamespace") | {"options": dict, "valuesFrom": [_REFERENCE]}],
    "clusterSelector": (
        {"matchLabels": dict, "matchExpressions": [_strings("key", "operator") | {"values": list}]},
        str,
    ),
    "clusterRefs": [_REFERENCE],
    "setRefs": [str],
}
KUSTOMIZATION_FILE = _BUILD | {
    "namespace": str,
    "resources": [str],
    "bases": [str],
    "commonLabels": dict,
    "commonAnnotations": dict,
    "labels": [{"pairs": dict}],
    "configMapGenerator": [_GENERATOR],
    "secretGenerator": [_GENERATOR],
    "replacements": [{"path": str}],
}
_SPECS: dict[Kind, Json] = {
    HELM_RELEASE: _strings("releaseName", "targetNamespace", "storageNamespace")
    | {
        "chart": {"spec": _CHART},
        "chartRef": _REFERENCE,
        "values": (dict, str),
        "valuesFrom": [_strings("kind", "name", "valuesKey", "targetPath")],
        "kubeConfig": {"secretRef": _REFERENCE, "configMapRef": _REFERENCE},
        "install": _ACTION,
        "upgrade": _ACTION,
    },
    FLUX_KUSTOMIZATION: _BUILD
    | _strings("path", "targetNamespace")
    | {"sourceRef": _REFERENCE, "postBuild": {"substitute": dict, "substituteFrom": [_REFERENCE]}},
    Kind(_SOURCES, "HelmChart"): _CHART,
    **{
        Kind(_SOURCES, kind): _strings("url") for kind in ("HelmRepository", "OCIRepository", "GitRepository", "Bucket")
    },
    **{
        Kind(K3S_CHART.group, kind): _strings("targetNamespace", "chart") | {"valuesSecrets": [_REFERENCE]}
        for kind in ("HelmChart", "HelmChartConfig")
    },
    SUMMARY: _strings("clusterName", "clusterNamespace") | {"clusterProfileSpec": _PROFILE},
    **dict.fromkeys(PROFILES, _PROFILE),
    **{kind: {} for kind in (*CLUSTERS, *SECRET_MAKERS, NAMESPACE, CONFIG_MAP, SECRET)},
}
READ_KINDS = frozenset(_SPECS)

_WORDS = {str: "a string", dict: "a mapping", list: "a list", int: "a number"}


def shape_problem(obj: Json) -> tuple[FieldPath, str] | None:
    """The first field of an object that has the wrong type."""
    shape = {"metadata": _METADATA, "spec": _SPECS[Kind.of(obj)], "data": dict, "stringData": dict}
    return misfit(obj, shape)


def misfit(value: Any, shape: Any, path: FieldPath = ()) -> tuple[FieldPath, str] | None:
    choices = shape if isinstance(shape, tuple) else (shape,)
    for shape in choices:
        if issubclass(type(value), _type_of(shape)):
            break
    else:
        name = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).lstrip(".")
        return path, f"{name or 'the document'} must be {_WORDS[_type_of(choices[0])]}"
    if isinstance(shape, dict):
        for name in shape:
            if value.get(name) is not None and (problem := misfit(value[name], shape[name], (*path, name))):
                return problem
    elif isinstance(shape, list):
        for index, item in enumerate(value):
            if problem := misfit(item, shape[0], (*path, index)):
                return problem
    return None


def _type_of(shape: Any) -> type:
    return shape if isinstance(shape, type) else type(shape)
