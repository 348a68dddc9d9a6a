"""Detectors and video extractors."""
