"""The Ray to run on, and what it has room for."""
