"""Builds a kustomization."""
