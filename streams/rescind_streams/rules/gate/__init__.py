"""Whether an action may run (G2).

The gate judges what a call uses, and not all that its session has seen. What was taken back blocks
through any link. Beyond that, an action is as sound as its *basis*:

- For a tool with `grounded` arguments, that is the record that each of their values came from.
- For any other, it is what the caller names or, by default, every memory that the session was
  given, with whatever came from a distrusted source. Of those, a memory that is only immature
  counts if it shares a value with the call, and does not merely restate its owner.

What a session was given includes all that its senders had been given (see `relays`).

Some faults no person can overrule, such as a basis that is out of date, or a deed that may have
been done already. The others only say that memory is not enough, and a grant or an approval is.

Start at `ruling`.
"""
