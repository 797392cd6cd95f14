"""Creating an object that exists."""

from types import SimpleNamespace

import pytest
from obstore.exceptions import PermissionDeniedError

from helmhold.adapters.store import Store, StoreError


def store_that_lacks(permission):
    def put(*_, **__):
        raise PermissionDeniedError(f"403 Forbidden: notify does not have {permission} access to the object.")

    store = Store("memory:///")
    store._backend = SimpleNamespace(put=put)
    return store


def test_the_second_create_changes_nothing(tmp_path):
    store = Store(str(tmp_path))
    assert [store.create("audit/a", content) for content in (b"first", b"second")] == [True, False]
    assert store.get("audit/a") == b"first"


def test_cloud_storages_refusal_to_replace_an_object_means_that_it_exists():
    assert store_that_lacks("storage.objects.delete").create("audit/a", b"") is False


def test_any_other_refusal_is_an_error():
    with pytest.raises(StoreError, match=r"storage\.objects\.create"):
        store_that_lacks("storage.objects.create").create("audit/a", b"")
    with pytest.raises(StoreError, match=r"storage\.objects\.delete"):
        store_that_lacks("storage.objects.delete").put("notify/a", b"")
