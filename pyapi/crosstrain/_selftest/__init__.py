"""Small seeded calls of every kernel, and the means to run them and judge the results."""

from crosstrain._selftest.reference import quick_check

__all__ = ["quick_check"]
