"""The formats of chat messages, one module each. Use them through `rescind_schema.messages`."""
