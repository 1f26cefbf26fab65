"""Each benchmark is a ratio between two things measured in turns within one run. See docs/concepts/performance.md."""
