"""Bytes to text."""


def decode(body: bytes, content_type: str) -> str:
    """Read a body as a browser would. `content_type` is the whole header, with parameters."""
    return body.decode("utf-8", "replace")
