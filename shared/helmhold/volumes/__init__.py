"""Keeps the volumes of deleted claims, and frees them when their time is up."""
