"""Making the rules' events durable, the same on a laptop and on a cluster (G1). Start at `loop`."""
