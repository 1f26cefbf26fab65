"""Pure folds from events to the conversation, execution and business views."""
