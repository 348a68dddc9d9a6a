"""The classifiers, their training, and the run folder."""
