"""The results folder. docs/reference/results-folder.md describes it."""
