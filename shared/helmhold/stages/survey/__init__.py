"""Gathers the facts that the rules decide on. It only reads, and every stage reads the same way."""
