"""Helm charts, their values and their subcharts. Nothing here has an effect."""
