"""Runs many lives: the back ends, and their scheduling over cores, devices and processes."""
