"""How a sweep is going: on its terminal, in the results folder and as Ray metrics."""
