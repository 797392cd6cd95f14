"""Decisions: facts in, a verdict and its reason out. Nothing here has an effect."""
