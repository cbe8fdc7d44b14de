"""Turns an incident into a test: replay, golden cases and the last known good."""
