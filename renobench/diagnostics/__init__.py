"""The audit of any module."""
