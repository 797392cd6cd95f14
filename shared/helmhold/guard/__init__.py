"""Stops a destructive operation, and sees its Hold through to the end."""
