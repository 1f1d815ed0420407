"""Readers of the files that users already have."""
