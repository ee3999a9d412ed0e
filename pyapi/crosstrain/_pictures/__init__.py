"""Draws curves and diagrams with Matplotlib, without a display and without pyplot's state."""
