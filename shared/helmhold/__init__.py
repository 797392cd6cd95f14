"""helmhold holds accidental Helm uninstalls until a person decides."""
