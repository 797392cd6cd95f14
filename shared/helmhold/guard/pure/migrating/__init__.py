"""The decisions of a migration: what becomes what, and what to do next."""
