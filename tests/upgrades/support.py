import yaml

from helmhold.model.manifest import Manifest
from helmhold.upgrades.change import Upgrade


def manifest(bodies):
    return Manifest("".join(f"---\n{yaml.safe_dump(body)}" for body in bodies), "shop")


def change(old, new):
    """Each side is one object or a list of them."""
    return Upgrade(*(manifest(side if isinstance(side, list) else [side]) for side in (old, new)))
