"""`simulate`: its checked arguments, its dataset, and the settings stored with that."""
