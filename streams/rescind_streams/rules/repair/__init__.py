"""Taking records back (G3, G6).

A command chooses the roots (`selection`), a `cascade` walks down from them in bounded steps, and
`receipts` say what it came to.
"""
