"""What a call of `fit`, `evaluate` or `predict` keeps, and callbacks may ask."""
