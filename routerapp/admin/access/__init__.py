"""Who has access: users, members, keys and API tokens."""
