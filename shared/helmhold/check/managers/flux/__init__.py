"""What a change does to Flux's releases."""
