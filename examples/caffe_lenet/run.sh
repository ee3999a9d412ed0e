#!/bin/sh
# Trains a LeNet on MNIST, which it fetches on the first run. Flags go to `crosstrain train`.
set -e
cd "$(dirname "$0")"
PATH="$PATH:$PWD/../../.venv/bin"

[ -d data/mnist_test_lmdb ] || crosstrain convert dataset mnist data
exec crosstrain train --solver=solver.prototxt "$@"
