"""How requests travel: to a space in a folder, to a gateway, or to a model's server."""
