"""Manifests, segments and decoding. No features are computed here."""
