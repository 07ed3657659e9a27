"""A table, and the ways to write it: terminal, Markdown, LaTeX and CSV."""
