"""What follows from the events of a space: the rules, the state, and where both are kept."""
