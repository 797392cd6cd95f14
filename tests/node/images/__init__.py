"""Container images that are built with no Docker and no registry."""
