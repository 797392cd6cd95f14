"""Finding the objects in a manifest without parsing all of it."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from helmhold.model import manifest as module
from helmhold.model.errors import BadInput
from helmhold.model.keys import CLAIM, CONFIG_MAP, VOLUME, ObjectKey
from helmhold.model.manifest import Manifest
from tests.support import objects
from tests.support.table import situations

PVC = "apiVersion: v1\nkind: PersistentVolumeClaim\nmetadata:\n  name: data\n"
MAP = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: settings\n"
KEEP = "  annotations:\n    helm.sh/resource-policy: keep\n"
DATA, SETTINGS = "PersistentVolumeClaim shop/data", "ConfigMap shop/settings"
ITEM = "- {apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data%s}}\n"
LIST = "apiVersion: v1\nkind: List\nitems:\n" + ITEM

MANIFESTS = {
    "empty": ("", []),
    "templates that render only comments": (f"---\n# Source: a.yaml\n---\n# kind: Secret\n{PVC}---\n\n", [DATA]),
    "a comment after the separator": (f"--- # first\n{PVC}--- # second\n{MAP}", [DATA, SETTINGS]),
    "a namespace of its own": (PVC + "  namespace: other\n", ["PersistentVolumeClaim other/data"]),
    "an empty namespace and annotations": (PVC + "  namespace:\n  annotations:\n", [DATA]),
    "spec first, with comments and blank lines": (f"spec:\n  a: 1\n\n# note\n  b: 2\n{PVC}", [DATA]),
    "a list at the left margin": (f"rules:\n- verbs: [get]\n- verbs: [list]\n{PVC}", [DATA]),
    "an anchor in a bulky field": ("spec:\n  name: &name data\n" + PVC.replace("data\n", "*name\n"), [DATA]),
    "a merge key": ("apiVersion: v1\nkind: ConfigMap\nx: &x {name: settings}\nmetadata: {<<: *x}\n", [SETTINGS]),
    "JSON": ('{"apiVersion": "v1", "kind": "ConfigMap",\n"metadata": {"name": "settings"}}', [SETTINGS]),
    "a List": (LIST % "", [DATA]),
    "a kind that only ends in List": ("kind: AllowList\nmetadata: {name: a}\n", ["AllowList shop/a"]),
    "a bare equals sign": (MAP + "  labels: {operator: =}\n", [SETTINGS]),
    "a bare merge sign": (MAP + "  annotations:\n    shift: <<\n", [SETTINGS]),
    "a tag of another tool": (MAP + "  annotations:\n    secret: !vault abc\ndata: !env {a: !seq [b]}\n", [SETTINGS]),
    "a date for a name": (MAP.replace("settings", "2026-01-01"), ["ConfigMap shop/2026-01-01"]),
    "a date that does not exist": (MAP + "  labels: {build: 2026-13-45}\n", [SETTINGS]),
    "a manifest in a block scalar": (MAP + "data:\n  a: |\n    ---\n    kind: Secret\n    spec:\n", [SETTINGS]),
    "a block scalar in the metadata": (
        "kind: ConfigMap\nmetadata:\n  annotations:\n    a: |\n      ---\n      spec:\n  name: settings\n",
        [SETTINGS],
    ),
    "a quoted file that was not indented": (MAP + "data:\n  a: 'one\ntwo'\n", [SETTINGS]),
    "a quoted manifest that was not indented": (MAP + f"data:\n  a: '\n{PVC.strip()}'\n", [SETTINGS]),
    "a quoted line that looks like a key": (PVC + 'spec:\n  note: "see\nkind: Secret"\n', [DATA]),
    "flow style at the left margin": ("{\nkind: ConfigMap,\ndata: {},\n metadata: {name: settings}\n}", [SETTINGS]),
    "a repeated key": (MAP + "data: {}\nmetadata: {name: last}\n", ["ConfigMap shop/last"]),
}


def parsed_in_full(text):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "_load_identity", module._load)
        return Manifest(text, "shop").objects()


@pytest.mark.parametrize("newline", ["\n", "\r\n"], ids=["LF", "CRLF"])
@situations(("text", "expected"), MANIFESTS)
def test_the_objects_are_those_of_a_full_parse(text, expected, newline):
    text = text.replace("\n", newline)
    found = Manifest(text, "shop").objects()
    assert [str(obj.key) for obj in found] == expected
    assert found == parsed_in_full(text)
    assert [Manifest(text, "shop").find(obj.key) for obj in found] == found


LINES = st.sampled_from(["---", "spec:", "kind: Secret", "metadata:", "  name: x", "# c", "- a", "'", '"', "", "é"])
TEXTS = st.lists(LINES, max_size=5).map("\n".join)
FIELDS = st.dictionaries(st.sampled_from(["spec", "data", "rules", "status", "type"]), TEXTS | st.lists(TEXTS))


@given(FIELDS, TEXTS, st.sampled_from([None, "|", ">", "'", '"']), st.sampled_from([False, True, None]), st.booleans())
def test_however_an_object_is_written_it_is_found(fields, note, quotes, flow, sort):
    obj = objects.obj("v1", "ConfigMap", "settings", {"note": note}, **fields)
    text = yaml.safe_dump(obj, default_flow_style=flow, sort_keys=sort, default_style=quotes, width=30)
    assert [str(found.key) for found in Manifest(text, "shop").objects()] == [SETTINGS]


def test_a_bulky_field_is_not_parsed():
    assert Manifest(MAP + "data:\n  a: [not YAML\n", "shop").find(ObjectKey.at(CONFIG_MAP, "settings", "shop"))


@situations(
    ("text", "kept"),
    {
        "no policy": (PVC, False),
        "keep": (PVC + KEEP, True),
        "keep in a comment": (PVC + "# helm.sh/resource-policy: keep\n", False),
        "keep on a pod template": (PVC + "spec:\n" + KEEP, False),
        "keep on a List's item": (LIST % ", annotations: {helm.sh/resource-policy: keep}", False),
        "keep on the List": (LIST % "" + "metadata:\n" + KEEP, True),
    },
)
def test_what_an_uninstall_spares(text, kept):
    assert [obj.kept for obj in Manifest(text, "shop").objects()] == [kept]


@situations(
    ("key", "found"),
    {
        "the claim": (ObjectKey.at(CLAIM, "data", "shop"), True),
        "another namespace": (ObjectKey.at(CLAIM, "data", "other"), False),
        "a part of the name": (ObjectKey.at(CLAIM, "dat", "shop"), False),
        "a part of the kind": (ObjectKey.at(VOLUME, "data"), False),
        "another group": (ObjectKey(group="example.com", kind=CLAIM.kind, namespace="shop", name="data"), False),
        "a cluster-scoped object": (ObjectKey.at(VOLUME, "disk"), True),
    },
)
def test_a_live_object_is_matched_by_its_whole_key(key, found):
    manifest = Manifest(yaml.safe_dump_all([objects.claim(), objects.volume("disk")]), "shop")
    assert bool(manifest.find(key)) is found


def test_a_stateful_sets_claim_policy_is_read_from_its_spec():
    (found,) = Manifest(yaml.safe_dump(objects.stateful_set(replicas=3, when_deleted="Delete")), "shop").objects()
    assert (found.claims.replicas, found.claims.deleted_with_set, found.claims.deleted_on_scale_down) == (
        3,
        True,
        False,
    )
    assert [found.claims.ordinal_of(name, "store") for name in ("disk-store-2", "disk-store-b-2")] == [2, None]


def test_a_broken_document_is_not_quoted():
    with pytest.raises(BadInput, match="is not YAML") as error:
        Manifest(f"kind: Secret\nmetadata: [{objects.SECRET_VALUE}\n", "shop").objects()
    assert objects.SECRET_VALUE not in str(error.value)


def test_an_anchor_can_be_defined_again():
    text = "apiVersion: v1\nkind: Service\nmetadata: {labels: {a: &n one, b: &n two}, name: *n}\n"
    assert [obj.key.name for obj in Manifest(text, "shop").objects()] == ["two"]
