"""The row for a user's own training function."""
