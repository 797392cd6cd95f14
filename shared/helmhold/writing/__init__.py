"""The one way in which `restore`, `undo` and `migrate` change a cluster."""
