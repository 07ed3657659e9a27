"""Figures of a stored study. Each function returns None if the study has nothing to show in it."""
