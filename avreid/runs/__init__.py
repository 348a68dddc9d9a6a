"""A run's whole life: its record, migrations, saved states and people."""
