"""The event model: the types of event, their encoding and hashing, the errors, and the ports that stores implement."""
