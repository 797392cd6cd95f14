"""Describes what a request would destroy, so that the rules can decide on it."""
