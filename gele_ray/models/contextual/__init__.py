"""Pretrained encoders, frozen or fine-tuned, under an FFNN or BiLSTM head (Büyüköz et al. 2020).

Shapes: B texts, T tokens, L layers that the head may mix (one for a transformer), W width.
"""
