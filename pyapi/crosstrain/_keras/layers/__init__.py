"""The built-in layers, by topic."""
