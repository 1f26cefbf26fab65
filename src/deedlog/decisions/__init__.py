"""Pure rules: a state and a command give events, or a refusal."""
