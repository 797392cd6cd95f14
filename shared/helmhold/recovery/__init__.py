"""Snapshots of releases, and the ways back from a loss."""
