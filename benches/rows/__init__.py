"""One module for each row of the benchmark. Each has `measure(setup)`, which yields its results."""
