"""Sees each Hold through: it pauses, snapshots, carries out the answer, and notices the end."""
