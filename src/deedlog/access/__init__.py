"""Who may use a store through the service: tokens, and conversations that their owners have shared."""
