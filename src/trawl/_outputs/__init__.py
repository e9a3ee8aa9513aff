"""Writing a job's records and items: the formats, and the files that they go to."""
