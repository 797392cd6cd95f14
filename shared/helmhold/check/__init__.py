"""`check`: what a change to manifests will do to each release."""
