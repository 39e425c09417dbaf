"""Changes to servers: their settings, sign-ins, connection tests and pins."""
