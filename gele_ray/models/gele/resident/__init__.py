"""A training step for GPUs: the texts stay on the device, every shape is known in advance, and the
host never waits. So a whole step can be replayed as one CUDA graph. It trains the same
`GeleNetwork` as the packed path, which still does the scoring."""
