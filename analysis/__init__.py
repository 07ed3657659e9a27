"""The layouts of the two papers' tables, and the numbers that they printed."""
