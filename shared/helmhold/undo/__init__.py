"""Brings back what was removed: a release with its data, or only its Helm history."""
