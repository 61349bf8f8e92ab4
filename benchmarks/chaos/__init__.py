"""Faults against a real cluster, and a checker that judges what its clients saw."""
