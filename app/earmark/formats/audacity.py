"""Audacity's label tracks."""

from earmark.formats.export import Table


class Audacity(Table):
    """A label track has only the three columns, and no header."""
