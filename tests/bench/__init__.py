"""Benchmarks of compiled models. tests/bench/run.sh runs them."""
