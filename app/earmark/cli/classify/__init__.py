"""`earmark classify`."""
