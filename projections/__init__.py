"""Pure folds, which turn events into the state of conversations, runs, effects, records and facts."""
