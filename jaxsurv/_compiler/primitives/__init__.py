"""The rules for JAX's primitives that are not elementwise."""
