"""Which runs a study needs next. Nothing here knows of Ray."""
