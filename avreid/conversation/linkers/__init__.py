"""The built-in linkers. Each is found through its entry point."""
