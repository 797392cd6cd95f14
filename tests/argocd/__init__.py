"""Tests against real Argo CD: its application controller, repo server and ApplicationSet controller."""
