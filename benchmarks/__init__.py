"""Timings and peak memory, beside the fastest peers. `make bench` runs them."""
