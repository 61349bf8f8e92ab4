"""Reading a space, and putting rows into the forms that callers get."""
