"""What an input and a label are, the loss, and how scores become answers."""
