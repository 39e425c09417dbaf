"""An OpenAPI document as tools, and a call to one as an HTTP request. Nothing here reaches the network."""
