"""What a running service says about itself: logs, metrics and probes. None of it holds content."""
