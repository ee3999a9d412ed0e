"""Functions of tensors that are composed from the primitive ops."""
