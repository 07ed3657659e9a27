"""Gradient-boosted trees on the columns beside a text: alone, or on top of the text's scores."""
