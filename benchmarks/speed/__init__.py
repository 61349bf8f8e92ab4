"""Rescind against its peers and against bare floors, as ratios measured in one run."""
