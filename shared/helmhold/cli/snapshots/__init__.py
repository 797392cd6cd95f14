"""The commands that read snapshots."""
