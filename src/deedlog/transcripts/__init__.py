"""Reading the transcripts that users bring."""
