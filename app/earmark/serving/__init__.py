"""What stands between requests and the runners. All the threads live here."""
