"""The built-in methods. Each is found through its entry point."""
