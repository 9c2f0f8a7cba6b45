"""Statistics and storage of results."""
