"""The objects that users hold: a ledger, a space, an agent and a session.

A handle keeps no state of the ledger's. It turns each call into a typed request for its channel.
"""
