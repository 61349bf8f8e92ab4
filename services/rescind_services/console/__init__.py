"""The operators' console: static pages that speak the gateway's HTTP API."""
