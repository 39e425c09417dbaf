"""What an identity provider changes by SCIM: its people and their groups."""
