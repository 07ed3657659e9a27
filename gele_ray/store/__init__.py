"""The results folder. docs/results-format.md describes it."""
