"""The embedded store: a folder with one log file and one views file for each tenant."""
