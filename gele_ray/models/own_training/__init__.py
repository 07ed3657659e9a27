"""A user's own loss, optimiser and schedule, for the families that take them."""
