"""A Hold's answers: who may give which, and how far a yes reaches."""
