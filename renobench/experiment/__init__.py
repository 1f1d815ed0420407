"""The stages of a run, sweeps and launchers: all that the commands do."""
