"""What operators run: the command line, the gateway, the replay workers."""
