"""cuda-convnet's job files, as graphs for the common runner."""
