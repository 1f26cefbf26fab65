"""What the service and its client say to each other. It needs none of the server's libraries."""
