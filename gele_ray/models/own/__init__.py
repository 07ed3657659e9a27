"""Users' own models: a torch module or a scikit-learn estimator, and the source that defines it."""
