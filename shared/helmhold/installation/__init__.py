"""Checks, takes over and removes helmhold's own installation."""
