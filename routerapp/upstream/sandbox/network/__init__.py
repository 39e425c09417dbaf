"""A sandbox has no route out. The gateway answers its name lookups, and relays the connections that it may make."""
