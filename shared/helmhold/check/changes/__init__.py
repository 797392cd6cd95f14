"""What `check` needs for any manager: the two sides of a change, and what can come of it."""
