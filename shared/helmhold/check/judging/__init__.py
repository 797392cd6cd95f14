"""Puts the two sides of a change together into a forecast for each release and its data."""
