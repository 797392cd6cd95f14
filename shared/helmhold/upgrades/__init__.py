"""What an upgrade takes from a release without deleting its data: an address, a mount or a key."""
