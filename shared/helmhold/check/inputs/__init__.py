"""Everything that `check` reads or runs: folders, Git, charts, a live cluster, kustomize and Helm."""
