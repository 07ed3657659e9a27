"""Reads an export back: checks its folder, and restores its models to score texts."""
