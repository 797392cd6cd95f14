"""helmhold as users run it: from its chart and its image, on a real node, beside a database that takes writes.

`make test-node` runs these tests. They drive helmhold only through its command, kubectl and Helm.
"""
