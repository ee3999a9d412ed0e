# make demo     train on handwritten digits
# make test     run the tests; PYTEST_ARGS='-k gemm' chooses some
# make lint     check formatting, lints and types
# make oracles  add real Keras, which `make test` then compares with
#
# Each sets up what it needs in .venv. CROSSTRAIN_TARGETS and CMAKE_ARGS reach the native build.

PYTHON ?= python3
CROSSTRAIN_TARGETS ?= native
export KERAS_BACKEND ?= jax
# The tests start hundreds of processes, which would each compile the package again.
unexport PYTHONDONTWRITEBYTECODE

BIN := .venv/bin
BUILD := build/make
export PATH := $(CURDIR)/$(BIN):$(PATH)

NATIVE_SOURCES = $(shell find . \( -name '.?*' -o -name build -o -name dist \) -prune -o \
  -type f \( -name '*.[ch]pp' -o -name '*.[ch]' -o -name '*.cu' -o -name '*.cuh' \) -print)

.PHONY: demo test lint oracles build clean
.NOTPARALLEL:

demo: build
	$(BIN)/crosstrain demo

test: build .venv/has-test
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(PYTEST_ARGS)

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/shellcheck $(shell grep -ls '^\#!.*sh$$' .ci/run ci/*)
	@# DL3008 asks for pinned packages, but the base image is an argument.
	$(BIN)/hadolint --ignore DL3008 Containerfile cuda/Containerfile hip/Containerfile
	@echo clang-format --dry-run --Werror
	@$(BIN)/clang-format --dry-run --Werror $(NATIVE_SOURCES)

oracles: .venv/has-oracles

# Ninja knows what has changed. The libraries go beside the Python sources, which run in place.
# Without a card only the stand-in drivers read GPU code, and one target of each vendor serves them.
build: .venv/has-build
	$(BIN)/cmake -B $(BUILD) -G Ninja -DPython_EXECUTABLE="$(CURDIR)/$(BIN)/python" \
	  -DCROSSTRAIN_TARGETS='$(CROSSTRAIN_TARGETS)' -DCROSSTRAIN_TARGETS_WITHOUT_CARD='sm_75;gfx1030' \
	  $(CMAKE_ARGS)
	$(BIN)/cmake --build $(BUILD)
	$(BIN)/cmake --install $(BUILD) --prefix pyapi >/dev/null

clean:
	rm -rf build .venv
	find pyapi/crosstrain/_lib -mindepth 1 ! -name '*.py' ! -name '*.pyi' -delete

# The editable install's import hook is removed, since it would override PYTHONPATH. Its path stays.
.venv/has-%: pyproject.toml .venv/created
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]' \
	  --config-settings wheel.cmake=false --config-settings editable.mode=inplace
	@sed -i '/^import /d' .venv/lib/python*/site-packages/*crosstrain.pth
	@touch $@

.venv/created:
	@$(PYTHON) ci/check_python.py
	$(PYTHON) -m venv .venv
	@touch $@
