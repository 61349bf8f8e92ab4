"""From what a writer describes to a record that is believed.

`staging` gives it edges, authority and restrictions, `commit` checks it, and `slots` runs the
`contest` between the records that give one attribute different values.
"""
