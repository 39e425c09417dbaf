"""The routes about people: users, their roles, and the apps and accounts that they hold."""
