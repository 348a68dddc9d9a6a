"""The built-in segmenters. Each is found through its entry point."""
