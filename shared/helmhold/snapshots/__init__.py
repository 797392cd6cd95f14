"""Encrypted copies of a release's Helm records and objects."""
