"""Conclusions about releases, drawn from what has been read."""
