"""Tells people about Holds, takes their answers from Slack, and keeps the audit log."""
