"""Decoding and encoding. The only user of PyAV."""
