"""All reading and writing, on local disk or S3."""
