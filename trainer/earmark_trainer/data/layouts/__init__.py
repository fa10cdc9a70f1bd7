"""From a folder or a table to labelled files, whatever the layout."""
