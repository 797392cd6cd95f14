"""From a repository's files to the objects that Flux and kustomize would apply, for the kinds that `check` reads."""
