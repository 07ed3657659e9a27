"""An export behind HTTP, on Ray Serve."""
