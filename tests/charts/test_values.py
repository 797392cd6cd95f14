import base64

from helmhold.charts.values import Unknown, Values, entry
from helmhold.managers.flux.values import flux_values
from helmhold.model.keys import ObjectKey
from tests.support import objects
from tests.support.table import situations

SOPS = "ENC[AES256_GCM,data:c2VjcmV0,iv:aXY=,tag:dGFn,type:bool]"
ON, OFF = {"sub": {"enabled": True}}, {"sub": {"enabled": False}}


def source(text, kind="ConfigMap", key="values.yaml", **reference):
    """A reference, and the object that it names. With no text the object is not seen."""
    data = base64.b64encode(text.encode()).decode() if kind == "Secret" and text and "ENC[" not in text else text
    return {"kind": kind} | reference, None if text is None else {"kind": kind, "data": {key: data}}


def target(text, path="sub.enabled", **more):
    return source(text, targetPath=path, **more)


def merge(sources=(), inline=None, previous=None, upgrade=None, **options):
    references = [reference | {"name": f"s{n}"} for n, (reference, _) in enumerate(sources)]
    found = {ObjectKey(kind=ref["kind"], namespace="shop", name=f"s{n}"): obj for n, (ref, obj) in enumerate(sources)}
    spec = {"valuesFrom": references, "values": inline, "upgrade": upgrade}
    return flux_values({"metadata": {"namespace": "shop"}, "spec": spec}, found.get, previous, **options)


@situations(
    ("sources", "inline", "expected"),
    {
        "the later source wins": ([source("a: 1\nb: 1"), source("a: 2", "Secret")], None, {"a": 2, "b": 1}),
        "inline values win": ([source("sub: {enabled: true, a: 1}")], OFF, {"sub": {"enabled": False, "a": 1}}),
        "lists are replaced": ([source("a: [1, 2]")], {"a": [3]}, {"a": [3]}),
        "a null is kept for Helm": ([source("a: 1")], {"a": None}, {"a": None}),
        "another key": ([source("a: 1", key="prod", valuesKey="prod")], None, {"a": 1}),
        "an optional key is missing": ([source("a: 1", key="prod", optional=True)], None, {}),
        "as an editor saves it": (
            [source("\ufeff# c\r\nsub: &s\r\n  enabled: no\r\nb: *s\r\n")],
            None,
            OFF | {"b": OFF["sub"]},
        ),
        "Go reads n as false": ([source("sub: {enabled: n}")], None, OFF),
        "a repeated key": ([source("a: 1\na: 2")], None, {"a": 2}),
        "a target is typed": ([target("False")], None, OFF),
        "a quoted target": ([target("'false'")], None, {"sub": {"enabled": "false"}}),
        "a target with a newline": ([target("false\n")], None, {"sub": {"enabled": "false\n"}}),
        "a literal target": ([target("a,b={c}", "x", literal=True)], None, {"x": "a,b={c}"}),
        "a comma sets another key": ([target("1,sub.enabled=true", "a")], None, {"a": 1} | ON),
        "escapes, indexes and lists": ([target("{x,2}", r"a\.b[1].c")], None, {"a.b": [None, {"c": ["x", 2]}]}),
        "a target beats inline values": ([target("true")], OFF, ON),
        "but not at the top level": ([target("2", "a")], {"a": 1}, {"a": 1}),
        "nor in a table that a source filled": ([source("sub: {}"), target("true")], OFF, OFF),
    },
)
def test_values_merge_as_in_flux(sources, inline, expected):
    assert merge(sources, inline).table == expected


@situations(
    ("sources", "inline", "unknown"),
    {
        "an unseen source": ([source("a: {enabled: true}"), source(None)], None, {"a", "sub"}),
        "an unseen optional source": ([source(None, optional=True)], None, {"a", "sub"}),
        "inline values over it": ([source(None)], OFF, {"a"}),
        "a later source over it": ([source(None), source("sub: {enabled: true}")], None, {"a"}),
        "a sibling over it": ([source(None)], {"sub": {"other": 1}}, {"a", "sub"}),
        "an unseen target": ([target(None)], None, {"sub"}),
        "an unseen target elsewhere": ([target(None, "sub.password")], None, set()),
        "a target that an unseen source may weaken": ([source(None), target("true")], OFF, {"a", "sub"}),
        "an encrypted Secret": ([source(SOPS, "Secret")], OFF, {"a"}),
        "an encrypted value": ([], {"sub": {"enabled": SOPS}}, {"sub"}),
        "a variable": ([source("sub:\n  enabled: ${SUB}")], None, {"sub"}),
        "a variable for a table": ([], {"sub": "${SUB}"}, {"sub"}),
        "a variable in a key": ([], {"sub": {"${KEY}": True}}, {"sub"}),
        "a variable elsewhere": ([], {"sub": {"host": "db.${DOMAIN}"}}, set()),
        "an escaped variable": ([], {"sub": {"enabled": "$${SUB}"}}, set()),
        "a source that is not YAML": ([source("a: [")], None, {"a", "sub"}),
        "a source nested too deeply": ([source("a: " + "[" * 5000)], None, {"a", "sub"}),
        "a required key is missing": ([source("a: 1", key="prod")], None, {"a", "sub"}),
        "a target that Helm cannot parse": ([target("a,b")], None, {"a", "sub"}),
    },
)
def test_only_what_depends_on_the_unreadable_is_unknown(sources, inline, unknown):
    table = merge(sources, inline).table
    assert {name for name in ("a", "sub") if isinstance(entry(table, name, "enabled"), Unknown)} == unknown


def test_before_flux_2_4_inline_values_beat_a_target():
    assert merge([target("true")], OFF, flux_version=(2, 3)).table == OFF


def test_in_a_cluster_nothing_is_unseen_or_left_to_substitute():
    assert merge([source(None, optional=True)], {"a": "${X}"}, live=True).table == {"a": "${X}"}


def test_earlier_values_count_only_when_preserved():
    assert merge(inline={"a": 1}, previous=Values(OFF)).table == {"a": 1}
    assert merge(inline={"a": 1}, previous=Values(OFF), upgrade={"preserveValues": True}).table == OFF | {"a": 1}


def test_a_reason_quotes_no_value():
    for text in (
        f"a: [{objects.SECRET_VALUE}",
        f"a: ${{X:={objects.SECRET_VALUE}}}",
        f"a: !!int {objects.SECRET_VALUE}",
    ):
        assert objects.SECRET_VALUE not in entry(merge([source(text, "Secret")]).table, "a").reason
