"""Earmark against general model servers, on the same weights, audio and cores."""
