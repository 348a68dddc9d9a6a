"""The method `memory`."""
