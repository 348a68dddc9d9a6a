"""Scored experiments: test streams, cells and metrics."""
