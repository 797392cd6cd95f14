"""What is installed in a cluster, what it consists of, and its data. This package only reads."""
