"""Scored experiments: streams, metrics, the benchmark, reports and W&B."""
