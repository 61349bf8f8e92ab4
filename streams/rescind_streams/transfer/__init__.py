"""Moving a space whole, with its ids and its history."""
