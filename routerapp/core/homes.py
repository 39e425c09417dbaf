"""The name of an account's folder among a sandboxed server's homes."""

from urllib.parse import quote


def home_name(holder: str, personal_account_id: int | None = None) -> str:
    if personal_account_id is not None:
        return f"account-{personal_account_id}"
    return f"holder-{quote(holder, safe='')}" if holder else "tenant"
