"""Manifests, segments, splits and synthetic data."""
