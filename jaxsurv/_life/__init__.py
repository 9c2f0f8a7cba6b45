"""The rules of one life. Nothing here knows of batching."""
