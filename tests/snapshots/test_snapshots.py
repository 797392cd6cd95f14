"""Snapshots in a folder: their names, their keys, and damage."""

import gzip
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyrage.x25519 import Identity

from helmhold.adapters.agekeys import create_key_file, parse_recipients, read_identities
from helmhold.adapters.store import Store
from helmhold.model.errors import BadInput
from helmhold.snapshots.archive import Snapshots
from helmhold.snapshots.snapshot import DamagedSnapshot, Snapshot, SnapshotName
from tests.support.builders import NOW, record, release
from tests.support.table import situations

KEY = Identity.generate()
NAME = SnapshotName(NOW, "prod", "helm", "db", "shop", 12, "ab", "cd")
SNAPSHOT = Snapshot(cluster="prod", release=release().ref, taken_at=NOW, records=[record()])


@pytest.fixture
def snapshots(tmp_path):
    return Snapshots(Store(str(tmp_path)), [KEY.to_public()])


@given(st.text(min_size=1))
def test_any_cluster_name_is_one_path_segment(cluster):
    name = replace(NAME, cluster=cluster)
    assert SnapshotName.parse(name.path) == name


@situations(
    "cluster",
    {"EKS": "arn:aws:eks:eu-west-1:1:cluster/prod", "GKE": "gke_p_zone_prod", "kubeadm": "a@b", "a parent": ".."},
)
def test_a_snapshot_is_found_under_its_contexts_name(snapshots, cluster):
    snapshot = SNAPSHOT.model_copy(update={"cluster": cluster})
    name = snapshots.write(snapshot, "shop", 1, ["state"])
    assert snapshots.names() == snapshots.names(cluster, snapshot.release) == [name]
    assert snapshots.read(name, [Identity.generate(), KEY]) == snapshot


@situations(
    "path",
    {
        "an alert's marker": "alerts/abc",
        "a copy": NAME.path + ".bak",
        "a date that does not exist": NAME.path.replace("20260301", "20261399"),
    },
)
def test_other_files_are_not_snapshots(path):
    assert SnapshotName.parse(path) is None


def test_the_wrong_key_is_told_from_damage(snapshots, tmp_path):
    name = snapshots.write(SNAPSHOT, "shop", 1, ["state"])
    with pytest.raises(BadInput, match="wrong key"):
        snapshots.read(name, [Identity.generate()])
    (tmp_path / name.path).write_bytes((tmp_path / name.path).read_bytes()[:-1])
    with pytest.raises(DamagedSnapshot, match="checksum"):
        snapshots.read(name, [KEY])
    assert snapshots.find("prod", name.ref, ["state"]) is None


def test_a_new_key_calls_for_a_new_snapshot(snapshots, tmp_path):
    name = snapshots.write(SNAPSHOT, "shop", 1, ["state"])
    assert snapshots.find("prod", name.ref, ["state"]) == name
    assert Snapshots(Store(str(tmp_path)), [Identity.generate().to_public()]).find("prod", name.ref, ["state"]) is None


@situations(
    ("packed", "reason"),
    {
        "a later format": (gzip.compress(b'{"format": 4}'), "format 4; a newer helmhold"),
        "no format": (gzip.compress(b"[]"), "damaged"),
        "no records": (gzip.compress(b'{"format": 1}'), "damaged"),
        "not gzip": (b"{}", "not gzipped JSON"),
    },
)
def test_content_that_cannot_be_used(packed, reason):
    with pytest.raises(BadInput, match=reason):
        Snapshot.unpack(packed, "abc")


def test_a_key_file_is_private_and_never_overwritten(tmp_path):
    path = tmp_path / "state" / "key.txt"
    create_key_file(path)
    (key,) = read_identities(path)
    with pytest.raises(BadInput, match="exists"):
        create_key_file(path)
    assert path.stat().st_mode & 0o777 == 0o600
    assert path.read_text() == f"# public key: {key.to_public()}\n{key}\n"


def test_a_key_file_from_notepad(tmp_path):
    (tmp_path / "key.txt").write_bytes(f"\ufeff# mine\r\n\r\n {KEY} \r\n".encode())
    assert list(map(str, read_identities(tmp_path / "key.txt"))) == [str(KEY)]


@situations("text", {"empty": "", "the public key": str(KEY.to_public()), "cut short": str(KEY)[:-1]})
def test_a_bad_key_file_is_not_quoted(tmp_path, text):
    (tmp_path / "key.txt").write_text(text)
    with pytest.raises(BadInput, match="not an age key file") as error:
        read_identities(tmp_path / "key.txt")
    assert str(KEY)[16:40] not in str(error.value)


def test_a_key_file_that_powershell_wrote_is_read(tmp_path):
    (tmp_path / "key.txt").write_text(f"# a comment\r\n{KEY}\r\n", encoding="utf-16")
    assert list(map(str, read_identities(tmp_path / "key.txt"))) == [str(KEY)]


def test_a_secret_key_given_as_its_files_name_is_not_quoted():
    with pytest.raises(BadInput, match=r"key file AGE-SECRET-KEY-\(hidden\): No such file"):
        read_identities(Path(str(KEY)))


def test_a_secret_key_given_as_a_recipient_is_not_quoted():
    with pytest.raises(BadInput, match="not an age public key") as error:
        parse_recipients([str(KEY)])
    assert str(KEY) not in str(error.value)
