"""GELE (Niu et al. 2019): a global encoder that guides a local feature extractor.

The maths is that of `benchmarks/plain.py`. Texts are packed end to end with no padding, and all
that depends on a word alone is computed once per distinct word of the batch.

Shapes: B texts, N tokens in the batch, U distinct words, d word width, m Encoder1 width,
h window width, F filters, H GRU width.
"""
