"""What can be asked of a space, and what it answers. Each request is also one HTTP operation."""
