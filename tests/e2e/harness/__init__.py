"""What the end-to-end tests and the benchmarks share. docs/testing.md gives a tour."""
