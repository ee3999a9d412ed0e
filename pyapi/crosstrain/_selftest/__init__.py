"""Small seeded calls of every kernel, and the means to run them and judge the results."""
