"""Examining a deployment. Nothing here writes to it."""
