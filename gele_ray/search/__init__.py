"""All that rests on Optuna: the suggestions of a search, and which settings mattered."""
