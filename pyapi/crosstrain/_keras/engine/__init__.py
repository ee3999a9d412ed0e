"""Layers and models as such: calling, building, connecting and training them."""
