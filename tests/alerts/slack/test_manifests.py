from pathlib import Path

import pytest
import yaml

MANIFESTS = Path(__file__).parents[3] / "infra" / "slack"


@pytest.mark.parametrize(("name", "by_socket"), [("http", False), ("socket-mode", True)])
def test_a_manifest_asks_only_to_write_and_takes_clicks_one_way(name, by_socket):
    manifest = yaml.safe_load((MANIFESTS / f"{name}.yaml").read_text())
    settings = manifest["settings"]
    assert manifest["oauth_config"]["scopes"] == {"bot": ["chat:write"]}
    assert settings["interactivity"]["is_enabled"]
    assert (settings["socket_mode_enabled"], "request_url" not in settings["interactivity"]) == (by_socket, by_socket)
