"""`scan`: which releases in a live cluster could be lost."""
