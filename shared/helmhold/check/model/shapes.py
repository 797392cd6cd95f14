"""The types of the fields that `check` reads, and how an object is tested against them.

An object from a cluster has passed its schema. One from a file has not.
"""

from functools import cache
from typing import Any

from helmhold.charts.documents import FieldPath
from helmhold.model.base import Json, dig
from helmhold.model.databases import DATABASE_KINDS
from helmhold.model.keys import (
    CLAIM,
    CONFIG_MAP,
    CRD,
    DEPLOYMENT,
    INTENT,
    NAMESPACE,
    SECRET,
    SERVICE,
    STATEFUL_SET,
    STORAGE_CLASS,
    VOLUME,
    Kind,
)
from helmhold.model.outside import family_of
from helmhold.upgrades.change import mappings_within

FLUX_KUSTOMIZATION = Kind("kustomize.toolkit.fluxcd.io", "Kustomization")
ARTIFACT_GENERATOR = Kind("source.extensions.fluxcd.io", "ArtifactGenerator")
GIT_REPOSITORY = Kind("source.toolkit.fluxcd.io", "GitRepository")
EXTERNAL_ARTIFACT = Kind("source.toolkit.fluxcd.io", "ExternalArtifact")
# Each makes a Secret, by default of its own name.
SECRET_MAKERS = (Kind("bitnami.com", "SealedSecret"), Kind("external-secrets.io", "ExternalSecret"))
WORKLOADS = (DEPLOYMENT, STATEFUL_SET, Kind("apps", "DaemonSet"))
# Any of these may turn out to use a claim or to have an address.
USERS = (*WORKLOADS, SERVICE)
_DATA_KINDS = (CLAIM, VOLUME, STATEFUL_SET, *DATABASE_KINDS)


@cache
def stands_for_data(kind: Kind) -> bool:
    return kind in _DATA_KINDS or family_of(kind) is not None


def data_within(value: Any) -> set[str]:
    """The objects with data that are spelled out inside values or a spec, as Kind/name."""
    named = (each for each in mappings_within(value) if "kind" in each and dig(each, "metadata", "name"))
    return {f"{each['kind']}/{each['metadata']['name']}" for each in named if stands_for_data(Kind.of(each))}


def strings(*names: str) -> Json:
    return dict.fromkeys(names, str)


# A type, a mapping of field names to shapes, or a list of the one shape of its items.
REFERENCE = strings("apiVersion", "kind", "name", "namespace")
METADATA = strings("name", "namespace") | {"labels": dict, "annotations": dict, "finalizers": [str]}
TARGET = strings("group", "version", "kind", "name", "namespace", "labelSelector", "annotationSelector")
_PATCH = strings("patch", "path") | {"target": TARGET, "options": dict}
_GENERATOR = strings("name", "namespace", "behavior") | {"files": [str], "literals": [str], "envs": [str]}
_BUILD = strings("namePrefix", "nameSuffix") | {
    "components": [str],
    "patches": [(_PATCH, str)],
    "patchesJson6902": [_PATCH | {"patch": (str, list)}],
    "patchesStrategicMerge": [(dict, str)],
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
    **{field: [str] for field in ("configurations", "generators", "transformers", "validators")},
}
# The kinds that `check` reads whichever manager is in use.
COMMON_SPECS: dict[Kind, Json] = {
    FLUX_KUSTOMIZATION: _BUILD
    | strings("path", "targetNamespace")
    | {"sourceRef": REFERENCE, "postBuild": {"substitute": dict, "substituteFrom": [REFERENCE]}}
    | {"commonMetadata": {"labels": dict, "annotations": dict}},
    ARTIFACT_GENERATOR: {
        "pathPattern": str,
        "artifacts": [{"name": str, "copy": [strings("from", "to", "strategy") | {"exclude": [str]}]}],
    },
    **{kind: {} for kind in (*SECRET_MAKERS, NAMESPACE, CONFIG_MAP, SECRET, CRD, STORAGE_CLASS, INTENT, *_DATA_KINDS)},
}

_WORDS = {str: "a string", dict: "a mapping", list: "a list", int: "a number"}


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
