"""What a change does to Argo CD's releases."""
