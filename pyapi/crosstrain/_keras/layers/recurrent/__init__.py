"""Recurrent layers: the cells, the loop that drives one, and the wrappers."""
