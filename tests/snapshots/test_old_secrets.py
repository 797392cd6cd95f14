"""The stored form of a Secret that lost a value, and how many are kept."""

from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest

from helmhold.adapters.agekeys import read_identities
from helmhold.adapters.path_secret import digest_of, is_for_saving, with_secret, without_secret
from helmhold.adapters.store import Store
from helmhold.model.kept import KeptVolume
from helmhold.model.patches import merged
from helmhold.snapshots.archive import Snapshots
from helmhold.snapshots.old_secret import OldSecret, OldSecretName, is_expired, surplus
from helmhold.snapshots.retention import Retention
from helmhold.snapshots.secret_archive import SecretArchive
from helmhold.snapshots.snapshot import DamagedSnapshot
from tests.support.live import NOW, claim, kept, secret

FIXTURE = Path(__file__).parents[1] / "fixtures" / "secret-format-1"


def name(minutes, pattern="aa", version=None):
    return OldSecretName(
        NOW + timedelta(minutes=minutes), "prod", "shop", "keys", pattern, version or f"{minutes:x}", "0"
    )


def staying(names):
    return sorted(set(names) - set(surplus(names, Retention())))


def test_format_1_opens_and_is_no_releases_snapshot():
    snapshots = Snapshots(Store(str(FIXTURE / "store")))
    archive = SecretArchive("sandbox", snapshots, Retention())
    (found,) = archive.names("shop")
    old = archive.read(found, read_identities(FIXTURE / "test-key.txt"))
    assert (old.lost, old.dropped, old.changed) == ({"admin": "b2xk", "server": "a2V5"}, ("server",), ("admin",))
    assert snapshots.names() == []


def test_damage_is_named():
    with pytest.raises(DamagedSnapshot, match="not gzipped JSON"):
        OldSecret.unpack(b"junk", "id")


def test_a_rotation_stays_bounded_and_pushes_out_neither_its_first_value_nor_another_loss():
    first, dropped = name(0), name(1, "bb")
    names = [first, dropped]
    for minute in range(2, 3 * 24 * 60):
        names = staying([*names, name(minute)])
    assert names[:2] == [first, dropped]
    assert names[-10:] == [name(minute) for minute in range(3 * 24 * 60 - 10, 3 * 24 * 60)]
    assert len(names) <= 15


def test_a_cluster_prunes_nothing_of_another_that_has_its_name(tmp_path):
    keys = read_identities(FIXTURE / "test-key.txt")
    archive = SecretArchive("prod", Snapshots(Store(str(tmp_path)), [keys[0].to_public()]), Retention())

    def saved(cluster_uid, at):
        was = merged(secret(password="old"), {"metadata": {"resourceVersion": at.isoformat()}})
        return archive.write(OldSecret.before(was, None, "ann", at).model_copy(update={"cluster_uid": cluster_uid}))

    expired, recent = NOW - timedelta(days=90), [NOW + timedelta(seconds=second) for second in range(15)]
    theirs, ours = ([saved(uid, at) for at in (expired, *recent)] for uid in ("theirs", "ours"))
    archive.prune(ours[-1], SimpleNamespace(list=lambda *_, **__: []))
    assert set(archive.names()) == {*theirs, ours[1], *ours[-10:]}


def test_keys_whose_names_rotate_stay_bounded_too():
    assert len(staying([name(minute, f"{minute:x}") for minute in range(300)])) == 200


def test_a_write_that_is_refused_again_and_again_is_kept_once():
    retries = [name(minute, version="ff") for minute in range(2, 30)]
    assert staying([name(0), name(1), *retries]) == [name(0), name(1), retries[-1]]


def test_one_that_went_with_a_kept_volume_lasts_as_long_as_that():
    volumes, later = [KeptVolume.of(kept(claim()))], NOW + timedelta(days=90)
    names = (name(1), name(60), replace(name(1), namespace="other"), name(89 * 24 * 60))
    assert [is_expired(each, volumes, Retention(), later) for each in names] == [False, False, True, False]
    earlier = (name(-29 * 24 * 60), name(-31 * 24 * 60))
    assert [is_expired(each, volumes, Retention(), later) for each in earlier] == [False, True]


def test_only_the_secret_webhooks_path_is_for_saving_however_often_it_is_renewed():
    config = {"url": "https://gate:8443"}
    for token in ("a" * 64, "b" * 64):
        other = with_secret(config, token, "objects.helmhold.dev")
        config = with_secret(config, token, "secrets.helmhold.dev")
        assert (is_for_saving(config["url"]), is_for_saving(other["url"])) == (True, False)
        assert digest_of(config["url"]) == digest_of(other["url"])
        assert without_secret(config["url"]) == "https://gate:8443"
