"""From a study to its stored runs, on Ray. docs/architecture.md follows the path."""
