"""One life as pure functions, and the batching, threads and devices around it."""
