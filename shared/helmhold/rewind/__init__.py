"""CSI snapshots from before a risky upgrade or a delete hook, and the way back to them."""
