"""From stored results to tables. Needs neither Ray nor torch."""
