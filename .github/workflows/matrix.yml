# One job for each cell of ci/matrix.toml. Pull requests get the cells that .ci/run covers.
name: matrix

on:
  pull_request:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  list:
    runs-on: ubuntu-24.04
    outputs:
      cells: ${{ steps.list.outputs.cells }}
    steps:
      - uses: actions/checkout@v4
      - id: list
        run: |
          if [ "$GITHUB_EVENT_NAME" = pull_request ]; then set -- --part every-change; fi
          cells=$(ci/matrix --list "$@")
          echo "cells=$cells" >> "$GITHUB_OUTPUT"

  cell:
    needs: list
    name: ${{ matrix.cell }}
    runs-on: ubuntu-24.04
    timeout-minutes: 150
    strategy:
      fail-fast: false
      matrix:
        cell: ${{ fromJSON(needs.list.outputs.cells) }}
    container:
      image: debian:12
      # buildah mounts folders, and one test makes network namespaces.
      options: --privileged
    steps:
      - run: apt-get update && apt-get install --yes --no-install-recommends bzip2 ca-certificates git python3
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      # A cell that has to be skipped exits with 77, so it never shows as passed.
      - run: ci/matrix --install "$CELL"
        env:
          CELL: ${{ matrix.cell }}
      - if: matrix.cell == 'release'
        uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist/
      - if: matrix.cell == 'windows'
        uses: actions/upload-artifact@v4
        with:
          name: windows
          path: |
            dist/*win_amd64.whl
            build/standin/windows/

  # What the `windows` cell runs under Wine, on the real system.
  real-windows:
    needs: cell
    if: ${{ !cancelled() && github.event_name != 'pull_request' }}
    runs-on: windows-2022
    timeout-minutes: 60
    strategy:
      matrix:
        python: ["3.11", "3.13"]
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          name: windows
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: pip install "$(echo dist/*.whl)[caffe]" pytest pytest-timeout hypothesis
      - run: crosstrain doctor && crosstrain demo
      - run: python -m pytest @ci/windows-tests.txt
        env:
          CROSSTRAIN_REQUIRE_GPU_CODE: "1"
