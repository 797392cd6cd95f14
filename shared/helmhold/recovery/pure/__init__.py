"""What recovery should do, decided without any effect."""
