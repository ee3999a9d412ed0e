"""Keras's ImageNet classifiers, layer for layer, so that its files of weights fit them."""
