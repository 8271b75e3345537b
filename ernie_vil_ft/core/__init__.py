"""Errors, settings and file formats that every other package shares."""
