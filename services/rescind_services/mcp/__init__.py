"""One agent's memory as a Model Context Protocol server."""
