"""The file formats. Each reader gives a `Sheet`, and `detect` chooses among them."""
