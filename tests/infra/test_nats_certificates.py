"""The script with which docs/fleet.md makes a fleet's certificates."""

import subprocess

import pytest

from tests.support.nats import EXAMPLES


def make(folder, *arguments):
    return subprocess.run(
        ["sh", EXAMPLES / "certificates.sh", *arguments], cwd=folder, capture_output=True, check=False
    )


def test_adding_a_cluster_leaves_the_other_certificates_alone(tmp_path):
    assert make(tmp_path, "DNS:nats.example.com", "prod").returncode == 0
    before = {path: path.read_bytes() for path in tmp_path.glob("*/*")}
    assert make(tmp_path, "DNS:nats.example.com", "shop").returncode == 0
    assert {path: path.read_bytes() for path in before} == before
    subprocess.run(["openssl", "verify", "-CAfile", "prod/ca.crt", "shop/tls.crt"], cwd=tmp_path, check=True)


@pytest.mark.parametrize("arguments", [[], ["prod"], ["DNS:a", "hub"], ["DNS:a", "Prod"], ["DNS:a", "a/b"]])
def test_bad_arguments_make_nothing(tmp_path, arguments):
    assert make(tmp_path, *arguments).returncode == 2
    assert list(tmp_path.iterdir()) == []
