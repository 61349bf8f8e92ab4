"""Every interleaving of a few records and transactions, run through the real rules."""
