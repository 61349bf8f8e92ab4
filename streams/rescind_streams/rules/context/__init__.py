"""What a writer had before it.

`timeline` lists a session's turns and reads in order. `inputs` indexes their words, so that a new
record or a call's value can be traced to the input that said it. `blobs` holds what is too large
for one record.
"""
