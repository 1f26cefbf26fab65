"""The public facade, `Memory`, and the runtime that wires the other packages together."""
