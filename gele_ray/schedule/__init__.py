"""Which jobs come next, given a study and its stored runs. Nothing here trains."""
