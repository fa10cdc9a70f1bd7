"""What `earmark classify` does with its files: find, spread out, keep and print."""
