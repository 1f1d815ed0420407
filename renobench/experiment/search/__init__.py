"""A search for the settings with the lowest validation error. Only this imports Optuna."""
