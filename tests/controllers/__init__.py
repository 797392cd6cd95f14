"""Runs the real Flux, k3s and Sveltos controllers on a sandbox."""
