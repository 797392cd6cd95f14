"""Finds the manifests among files."""
