"""Commands about tenants, who may use them, and what they did."""
