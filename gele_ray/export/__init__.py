"""A trained model to take away: writing its folder, and predicting from it without Ray."""
