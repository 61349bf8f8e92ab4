"""Rebuilds tainted sessions with a model."""
