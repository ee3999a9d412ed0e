"""The Keras-style front end: it composes ops, and drives the runner."""
