"""Who gets in: users, members, keys and API tokens."""
