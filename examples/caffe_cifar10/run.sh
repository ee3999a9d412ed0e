#!/bin/sh
# Trains a small net on CIFAR-10, which it fetches on the first run. Flags go to `crosstrain train`.
set -e
cd "$(dirname "$0")"
PATH="$PATH:$PWD/../../.venv/bin"

[ -d data/cifar10_test_lmdb ] || crosstrain convert dataset cifar10 data
[ -f data/mean.binaryproto ] || crosstrain image-mean data/cifar10_train_lmdb data/mean.binaryproto
exec crosstrain train --solver=solver.prototxt "$@"
