"""The Hydra config tree: one YAML per option."""
