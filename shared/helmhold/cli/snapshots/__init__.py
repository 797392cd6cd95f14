"""The commands that read snapshots."""

from helmhold.cli.snapshots.listing import snapshot_json, snapshots
from helmhold.cli.snapshots.restoring import restore

__all__ = ["restore", "snapshot_json", "snapshots"]
