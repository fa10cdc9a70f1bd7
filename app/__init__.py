"""Earmark classifies environmental sound."""
