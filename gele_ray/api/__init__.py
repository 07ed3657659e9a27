"""What Python callers get: `compare`, `run_study` and `Results`. The commands call it too."""
