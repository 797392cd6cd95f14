"""The stages of the pipeline. Each returns events; the wiring delivers them."""
