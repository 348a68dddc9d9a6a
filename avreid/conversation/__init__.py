"""Several people at once: speech turns, face tracks, linking, strangers and the session."""
