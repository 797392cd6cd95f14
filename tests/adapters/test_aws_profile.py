"""The S3 store acts as the account that the AWS CLI would use. MinIO stands for S3."""

import os

import pytest

from helmhold.adapters.store import Store, StoreError
from helmhold.model.errors import BadInput
from tests.support.bucket import PASSWORD, USER, Bucket

LOCATION = "s3://helmhold/fleet"


@pytest.fixture(scope="module")
def bucket(tmp_path_factory):
    with Bucket(tmp_path_factory.mktemp("bucket")) as bucket:
        yield bucket


@pytest.fixture(autouse=True)
def profiles(bucket, tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    settings = f"region = us-east-1\nendpoint_url = {bucket.env['AWS_ENDPOINT_URL']}\naws_access_key_id = {USER}\n"
    right, wrong = (f"{settings}aws_secret_access_key = {password}\n" for password in (PASSWORD, "wrong"))
    (tmp_path / "config").write_text(f"[default]\n{wrong}[profile right]\n{right}")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "none"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ALLOW_HTTP", "true")


def test_the_named_profile_gives_the_account_and_the_server(monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "right")
    Store(LOCATION).put("a", b"content")
    assert Store(LOCATION).get("a") == b"content"


def test_with_none_named_the_default_profile_is_used():
    with pytest.raises(StoreError, match="cannot write"):
        Store(LOCATION).put("b", b"")


def test_keys_in_the_environment_come_before_the_profiles(bucket, monkeypatch):
    for name, value in bucket.env.items():
        monkeypatch.setenv(name, value)
    assert Store(LOCATION).create("c", b"")


@pytest.mark.parametrize("name", ["AWS_PROFILE", "AWS_DEFAULT_PROFILE"])
def test_an_empty_variable_names_no_profile(bucket, monkeypatch, name):
    for each, value in (bucket.env | {name: ""}).items():
        monkeypatch.setenv(each, value)
    assert Store(LOCATION).create(name, b"")


def test_a_profile_that_does_not_exist_is_an_error(monkeypatch):
    monkeypatch.setenv("AWS_PROFILE", "typo")
    with pytest.raises(BadInput, match=r"profile \(typo\) could not be found"):
        Store(LOCATION)
