"""Turns a cluster's changes into events, and picks out those that need work."""
