"""The stages of the work: plain functions of plain objects."""
