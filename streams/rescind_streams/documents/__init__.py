"""From a source's files to passages: `blocks` reads, `cutting` joins, and `syncing` stores."""
