"""From samples to frames, events and a summary, on the CPU or a GPU."""
