"""How a call fails."""


class ProtocolError(Exception):
    """The browser answered, and said no."""


class Gone(Exception):
    """No answer will come: the link dropped, or the target closed or crashed."""
