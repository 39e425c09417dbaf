"""The tenants that this worker has loaded, and what their servers offer."""
