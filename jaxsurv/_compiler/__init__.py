"""Turns traced JAX functions into a scalar form, and that into a kernel for a CPU or a GPU.

See docs/architecture.md for a map. Nothing here knows of reinforcement learning.
"""
