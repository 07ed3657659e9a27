"""The one way to run a pretrained encoder: in features, fine-tuning, timing and prediction.

An encoder gives three things, each a `Featurizer` that does not import torch: `tokens`, the
`states` of its layers, and `sentences`' vectors. The networks behind them are in `state_network`,
`sentence_network` and `fine_tuning`. `batching` cuts every batch, and `engines` chooses what runs.

Shapes: B texts, T tokens, L layers that a head may mix (one for a transformer), W width.
"""
