"""The few fast operations, each beside its plain reference."""
