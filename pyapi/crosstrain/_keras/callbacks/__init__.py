"""Objects that are told of each stage of training."""
