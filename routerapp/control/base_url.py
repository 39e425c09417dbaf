"""The base URL of a server whose OpenAPI document is a file.

It is read once and stored, so that a later version of the file cannot move the server's credentials.
"""

from django.core.exceptions import ValidationError

from routerapp.core.masking.settings import mask_url
from routerapp.core.text import origin_in
from routerapp.upstream.errors import UpstreamError
from routerapp.upstream.openapi.document import Document, read_file
from tenants.models.server_settings import AbstractServer


def fill_base_url(draft: AbstractServer, before: str) -> list[str]:
    """Returns a notice if the URL is new. It reads a file of the host, so check the actor's rights first."""
    is_file = draft.host_access and draft.openapi.startswith("/") and draft.openapi.isprintable()
    if draft.transport != AbstractServer.Transport.OPENAPI or draft.url or not is_file or "${" in draft.openapi:
        return []
    try:
        server = Document(read_file(draft.openapi)).server
    except UpstreamError as error:
        raise ValidationError({"openapi": str(error)}) from None
    # A brace would be a variable with no default, or a way to read the gateway's environment.
    if not origin_in(server) or "{" in server:
        return []
    draft.url = server
    return [] if server == before else [f"{draft.name} sends its calls to {mask_url(server)}, as its document says."]
