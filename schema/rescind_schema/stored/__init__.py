"""What the log and the tables hold. The golden ledgers freeze it: add, but never move or remove."""
