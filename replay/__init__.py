"""Reading the log: streams at any offset, stored views, rebuilding and verifying. Nothing here appends."""
