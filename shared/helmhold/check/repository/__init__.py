"""Works out which objects a repository deploys, by following Flux and Argo CD through it."""
