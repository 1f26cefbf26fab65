"""Places that keep archive objects: a folder, an S3 bucket, or any program."""
