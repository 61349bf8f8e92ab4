"""What can be said to a ledger and what it says back: no rules, no storage."""
