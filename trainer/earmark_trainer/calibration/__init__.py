"""Making probabilities and thresholds right, on held-out clips."""
