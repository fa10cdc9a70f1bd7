"""Runners, which execute a version's network on the CPU or a GPU."""
