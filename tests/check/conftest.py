import pytest


@pytest.fixture(autouse=True)
def _in_an_empty_folder_with_no_kubeconfig(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-kubeconfig"))
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
