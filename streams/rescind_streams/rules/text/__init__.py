"""Tests on words and values. They know nothing of the tables.

Users write what these read, so each has to take linear time on any input.
"""
