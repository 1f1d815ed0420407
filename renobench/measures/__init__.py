"""The model call, eq. 5.1 and eq. 3.6, errors, round-off and the verdict."""
