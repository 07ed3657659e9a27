"""Pretrained encoders, frozen or fine-tuned, under an FFNN or BiLSTM head (Büyüköz et al. 2020).

Shapes are named as in `encoders`.
"""
