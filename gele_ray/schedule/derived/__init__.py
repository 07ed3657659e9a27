"""The cells of rows that are not trained. The driver computes their runs; no worker is needed."""
