"""The worker, which carries out the runs that were started for it, and resumes them."""
