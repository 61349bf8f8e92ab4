"""The cluster's own gateways and processors, over a log and tables that one seed makes fail."""
