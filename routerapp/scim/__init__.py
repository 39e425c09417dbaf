"""SCIM 2.0 for users and groups, on scim2-server."""
