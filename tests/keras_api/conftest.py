import os

os.environ.setdefault("KERAS_BACKEND", "jax")
# The oracle's models are tiny, so compiling them is all of its cost.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")
