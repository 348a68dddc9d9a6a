"""Tables, charts and pages, in which users' text stays text."""
