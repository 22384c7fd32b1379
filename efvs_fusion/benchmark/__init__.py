"""Benchmarks of the networks, the stages and the commands."""
