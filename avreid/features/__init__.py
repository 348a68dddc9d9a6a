"""From segments to rows of features: detectors, extractors, model files and the cache."""
