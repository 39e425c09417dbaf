"""Changes to who has access: keys, API tokens, users and members."""
