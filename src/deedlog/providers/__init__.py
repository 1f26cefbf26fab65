"""Ready-made providers and their effects: `deedlog.providers.stripe` and `deedlog.providers.http`."""
