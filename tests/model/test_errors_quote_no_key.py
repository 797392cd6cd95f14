"""A key file or a Secret's body that is misread as YAML has its secrets in keys, anchors and tags."""

import pytest

from helmhold.adapters.kubeconfig_files import parse_kubeconfig
from helmhold.charts.documents import Malformed, parse_document
from helmhold.charts.values import read_tables
from helmhold.model.errors import BadInput
from helmhold.model.manifest import Manifest
from helmhold.model.policy import parse_policy
from helmhold.settings.fleet import parse_clusters

READERS = {
    "a policy": lambda text: parse_policy(text.encode(), "policy.yaml"),
    "a kubeconfig": lambda text: parse_kubeconfig(text.encode(), "config"),
    "the clusters": parse_clusters,
    "a file for check": parse_document,
    "values": lambda text: read_tables(text, "values.yaml"),
    "a manifest": lambda text: Manifest(text, "shop").bodies(),
}
FORMS = (
    "KEY: a",
    "{KEY}",
    "KEY: a\nKEY: b",
    "spec: {KEY: a, KEY: b}",
    "rules: [{KEY: a}]",
    "prod: {KEY: {a: b}}",
    "a: &x 1\nb: &x 2\nc: *KEY",
    "a: !!int KEY",
    "a: !!bool KEY",
    "a: !!binary KEY\N{ROCKET}",
    "a: !KEY!b c",
)


@pytest.mark.parametrize("secret", ["correcthorse", "kQ3vX9zL0pW7"])
@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_no_reader_quotes_one(read, secret):
    errors = []
    for form in FORMS:
        try:
            read(form.replace("KEY", secret))
        except (BadInput, Malformed) as error:
            errors.append(str(error))
    assert errors
    assert [each for each in errors if secret in each] == []


def test_a_misspelt_field_is_still_named():
    with pytest.raises(BadInput, match=r"rules\.0\.protcet: Extra"):
        parse_policy(b"rules: [{protcet: always}]", "policy.yaml")
