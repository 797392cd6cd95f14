"""Builds adapters from settings and connects the stages. Nothing else does."""
