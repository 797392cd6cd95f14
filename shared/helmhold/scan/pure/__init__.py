"""What counts as a finding of `scan`, and how findings are ordered."""
