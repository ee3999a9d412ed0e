"""What CMake builds: the bindings, one library per backend, and GPU code objects."""
