"""Scoring a version on labelled audio, through the pipeline that serves it."""
