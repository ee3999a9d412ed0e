"""The table of cases. A new kernel gets its rows here, and its oracle in the tests."""

from crosstrain._selftest.cases import elementwise, gemm, moves, rows, updates, windows

CASES = [
    case for module in (gemm, windows, rows, elementwise, moves, updates) for case in module.CASES
]
