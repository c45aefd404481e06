"""Checks, findings and refusals. Each has its test, severity and message in one place."""
