"""Makes models from files and from JSON."""
