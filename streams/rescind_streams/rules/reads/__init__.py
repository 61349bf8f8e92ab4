"""What a caller may be served, and in what form.

`visibility` decides for one caller at one moment. `staleness` finds what rests on something that is
out of date. `views` turns rows and their content into replies.
"""
