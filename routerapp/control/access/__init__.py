"""Changes to who gets in: keys, API tokens, users and members."""
