"""What alerts say, and how they are grouped."""
