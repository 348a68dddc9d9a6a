"""Using a run on unlabelled footage: timelines, saved states, enrolling and forgetting."""
