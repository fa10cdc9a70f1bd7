"""Datasets: their layouts, the cache of decoded audio, and splits."""
