"""`deedlog serve`: the HTTP API and the console. Nothing in here is public but the routes."""
