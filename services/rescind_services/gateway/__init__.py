"""The HTTP gateway: every request of the SDK, on a folder or on a cluster."""
