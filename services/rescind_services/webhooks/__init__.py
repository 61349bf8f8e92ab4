"""Webhooks: the topic of changes, sent to the addresses that a deployment allows."""
