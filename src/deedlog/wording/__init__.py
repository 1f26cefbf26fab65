"""Values and events in a few words, for the command line and the console."""
