"""Private helpers: atomic files, progress reports and flat tensor dictionaries."""
