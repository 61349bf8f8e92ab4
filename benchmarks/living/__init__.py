"""Long ordinary use: what a revocation costs, what healing gives back, and what the gate allows."""
