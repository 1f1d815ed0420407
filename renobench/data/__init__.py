"""Data sets: one file per generator or reader."""
