"""The library: its entries, which operators publish and tenants' admins choose from."""
