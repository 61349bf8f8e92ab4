"""Finding records by their words and their meaning. Start at `recall`."""
