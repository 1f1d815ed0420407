"""Typed settings, and what a run stores. Reading it needs neither torch nor Hydra."""
