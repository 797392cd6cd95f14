"""Gives a release a new name, namespace or chart, and keeps its data."""
