"""The nouns of `check`: files, the objects in them, and the forecast."""
