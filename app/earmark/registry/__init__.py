"""Model versions, aliases, their history and API keys."""
