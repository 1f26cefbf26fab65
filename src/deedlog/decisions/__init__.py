"""Pure rules. Each takes a state and a command, and gives events to append or a refusal."""
