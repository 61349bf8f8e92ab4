"""The handler of each command, above the rules that they share. Start at `table`."""
