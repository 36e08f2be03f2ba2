"""Fuzzers for the parsers: their targets in C, their seeds, and the command for long runs."""
