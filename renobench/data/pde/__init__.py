"""Solutions of partial differential equations: one integrator, and one file per equation."""
