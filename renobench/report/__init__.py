"""Tables and plots, made from stored results only."""
