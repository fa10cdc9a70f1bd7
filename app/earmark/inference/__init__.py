"""The pipeline, from samples to frames, events and a summary."""
