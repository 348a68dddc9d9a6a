"""Ports of test-time adaptation methods to a batch of one on frozen features."""
