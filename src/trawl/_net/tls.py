"""TLS, also with servers that leave out their intermediate certificates."""

import base64
import functools
import re
import ssl
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import trio

from trawl._model.errors import ConfigError, Reason, RenderError

_NO_ISSUER = (2, 20)  # OpenSSL's X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT, and its _LOCALLY
_PEM = re.compile(rb"-----BEGIN [A-Z0-9 ]+-----([A-Za-z0-9+/=\s]+)")
# How a version 3 certificate begins in DER, alone or in a PKCS #7 bundle. The group is its length.
_CERTIFICATE = re.compile(rb"\x30\x82(..)\x30(?:\x81.|\x82..)\xa0\x03\x02\x01\x02", re.DOTALL)


class MissingIssuer(RenderError):
    """The chain stops short of a trusted root. `urls` are where its last certificate points."""

    def __init__(self, host: str, urls: Sequence[str]) -> None:
        why = "it does not lead to a trusted authority"
        super().__init__(Reason.TLS, f"The certificate of {host} was refused: {why}.")
        self.urls = urls


@functools.lru_cache(maxsize=32)
def tls_context(verify: bool, intermediates: frozenset[bytes] = frozenset()) -> ssl.SSLContext:
    """With `intermediates`, use it only in `start_tls`, which refuses a chain that ends in one."""
    import httpx

    try:
        context = httpx.create_ssl_context(verify=verify)
    except OSError:
        raise ConfigError("SSL_CERT_FILE names no file of certificates; fix or unset it.") from None
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Python 3.13's default; no browser's
    if intermediates:
        context.verify_flags &= ~ssl.VERIFY_X509_PARTIAL_CHAIN
        context.load_verify_locations(cadata=b"".join(intermediates))
    return context


async def start_tls(
    stream: trio.abc.Stream,
    host: str,
    *,
    verify: bool,
    protocols: Sequence[str] = ("http/1.1",),
    intermediates: frozenset[bytes] = frozenset(),
) -> trio.SSLStream[trio.abc.Stream]:
    """Raises MissingIssuer or BrokenResourceError. After any failure the stream is closed."""
    try:
        context = tls_context(verify, intermediates) if intermediates else tls_context(verify)
        context.set_alpn_protocols(protocols)  # it is shared, but the next line takes a copy
        secured = trio.SSLStream(stream, context, server_hostname=host, https_compatible=True)
        await _handshake(secured, host)
        # OpenSSL takes extra certificates only as trusted ones, so see where the chain ended.
        if intermediates and _der(_end_of_chain(secured)) in intermediates:
            raise MissingIssuer(host, ())
    except BaseException:
        await trio.aclose_forcefully(stream)
        raise
    return secured


async def _handshake(secured: trio.SSLStream[trio.abc.Stream], host: str) -> None:
    try:
        await secured.do_handshake()
    except trio.BrokenResourceError as error:
        if getattr(error.__cause__, "verify_code", None) not in _NO_ISSUER:
            raise
        raise MissingIssuer(host, _end_of_chain(secured).get_info().get("caIssuers", ())) from None


def _end_of_chain(secured: Any) -> Any:
    """The last certificate that OpenSSL reached. Python 3.13's public API gives only its bytes."""
    return secured._ssl_object._sslobj.get_verified_chain()[-1]


def _der(certificate: Any) -> bytes:
    return ssl.PEM_cert_to_DER_cert(certificate.public_bytes())


def intermediates_in(file: bytes) -> frozenset[bytes]:
    """The CA certificates in a DER, PEM or PKCS #7 file, except the trusted roots."""
    with suppress(ValueError):
        file = b"".join(map(base64.b64decode, _PEM.findall(file))) or file
    # Through OpenSSL, so that each comes out in the very bytes that a chain would show.
    store = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    for found in _CERTIFICATE.finditer(file):
        with suppress(ssl.SSLError):
            end = found.end(1) + int.from_bytes(found[1])
            store.load_verify_locations(cadata=file[found.start() : end])
    roots = tls_context(True).get_ca_certs(binary_form=True)
    return frozenset(store.get_ca_certs(binary_form=True)).difference(roots)


def is_readable(stream: Any) -> bool:
    """Whether anything has arrived, a close included, at any layer down to the socket."""
    while not isinstance(stream, trio.SocketStream):
        if isinstance(stream, trio.SSLStream) and (stream.pending() or stream._incoming.pending):
            return True
        stream = stream.transport_stream
    return stream.socket.is_readable()
