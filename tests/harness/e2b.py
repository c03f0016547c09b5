"""E2B's protocol, as its Python SDK speaks it."""


def api_key(token):
    """The form on which some releases of the SDKs insist."""
    return f"e2b_{token.encode().hex()}"
