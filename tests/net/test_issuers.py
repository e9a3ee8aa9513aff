"""Servers that leave out their intermediate certificates."""

import datetime
import ssl
from contextlib import asynccontextmanager
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, pkcs7

import trawl
from tests.net.world import PUBLIC, open_proxy
from trawl import Reason, RenderError, Request
from trawl._net import connection, fetcher, tls
from trawl.testing._server import Reply, open_site, redirect


class Certificate:
    """A server's if `name` is an address, and else an authority's."""

    def __init__(self, name, issuer=None, *urls):
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.name = x509.Name.from_rfc4514_string(f"CN={name}")
        issuer, is_server = issuer or self, name[0].isdigit()
        now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        draft = x509.CertificateBuilder(
            issuer.name, self.name, self.key.public_key(), 1, now - day, now + day
        ).add_extension(x509.BasicConstraints(not is_server, None), critical=True)
        if is_server:
            names = x509.SubjectAlternativeName([x509.IPAddress(ip_address(name))])
            draft = draft.add_extension(names, critical=False)
        if urls:
            kind = x509.AuthorityInformationAccessOID.CA_ISSUERS
            places = [x509.AccessDescription(kind, x509.UniformResourceIdentifier(u)) for u in urls]
            draft = draft.add_extension(x509.AuthorityInformationAccess(places), critical=False)
        self.signed = draft.sign(issuer.key, hashes.SHA256())
        self.der, self.pem = map(self.signed.public_bytes, (Encoding.DER, Encoding.PEM))


@pytest.fixture
def root(tmp_path, monkeypatch):
    root = Certificate("Root")
    (tmp_path / "root.pem").write_bytes(root.pem)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "root.pem"))
    tls.tls_context.cache_clear()
    yield root
    tls.tls_context.cache_clear()


@pytest.fixture
def serving(tmp_path):
    @asynccontextmanager
    async def serving(leaf, host="127.0.0.1"):
        key = leaf.key.private_bytes(
            Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        (tmp_path / "leaf.pem").write_bytes(key + leaf.pem)
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        context.load_cert_chain(tmp_path / "leaf.pem")
        async with open_site(host=host, tls=context) as secure:
            yield secure.add("/", Reply("safe", headers={"connection": "close"}))

    return serving


async def assert_refused(url, backend="http", **options):
    async with trawl.open_renderer(backend, **options) as renderer:
        with pytest.raises(RenderError) as caught:
            await renderer.render(Request(url))
    assert caught.value.reason is Reason.TLS


@pytest.mark.parametrize("form", ["der", "pem", "bundle"])
async def test_the_chain_is_completed(root, serving, site, form):
    upper = Certificate("Upper", root)
    bundle = pkcs7.serialize_certificates([root.signed, upper.signed], Encoding.DER)
    site.add("/upper", Reply(getattr(upper, form, bundle)))
    lower = Certificate("Lower", upper, site.add("/moved", redirect("/upper")))
    places = ["ldap://a", site.base + "/gone", site.add("/lower", Reply(lower.der))]
    async with (
        serving(Certificate("127.0.0.1", lower, *places)) as url,
        open_proxy() as proxy,
        trawl.open_renderer("http", proxy=proxy.url(), max_session_uses=1) as renderer,
    ):
        for _ in range(2):
            request = Request(url, headers={"x-key": "1"})
            assert (await renderer.render(request)).text == "safe"
    assert len(site.hits("/lower")) == len(site.hits("/upper")) == 1
    assert proxy.asked.count(site.base.removeprefix("http://")) == len(site.log)
    assert not any("x-key" in hit.headers for hit in site.log)


@pytest.mark.parametrize("fetched", ["own root", "intermediate", "both", "forged"])
async def test_what_is_fetched_is_never_a_root(root, serving, site, fetched, monkeypatch):
    create = ssl.create_default_context

    def as_in_python_313(*args, **kwargs):
        context = create(*args, **kwargs)
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        return context

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_313)
    stranger = Certificate("Root" if fetched == "forged" else "Stranger")
    issuer = stranger if fetched == "own root" else Certificate("Middle", stranger)
    file = issuer.pem + (stranger.pem if fetched in ("both", "forged") else b"")
    async with serving(Certificate("127.0.0.1", issuer, site.add("/ca", Reply(file)))) as url:
        await assert_refused(url)
    assert len(site.log) == 1


async def test_the_name_is_still_checked(root, serving, site):
    issuer = Certificate("Middle", root)
    async with serving(Certificate("127.0.0.9", issuer, site.add("/ca", Reply(issuer.der)))) as url:
        await assert_refused(url)


@pytest.mark.parametrize("redirected", [False, True])
async def test_the_guard_holds(backend, root, serving, public, site, redirected):
    issuer = Certificate("Middle", root)
    place = site.add("/ca", Reply(issuer.der))
    place = public.add("/ca", redirect(place)) if redirected else place
    async with serving(Certificate(PUBLIC, issuer, place), PUBLIC) as url:
        await assert_refused(url, backend)
    assert (site.log, bool(public.log)) == ([], redirected)


async def test_the_fetches_are_bounded(root, serving, site):
    issuer = Certificate("Middle", root)
    places = [
        site.add(f"/{n}", Reply(issuer.der + bytes(fetcher.LARGEST_ISSUER_FILE))) for n in range(20)
    ]
    async with serving(Certificate("127.0.0.1", issuer, *places)) as url:
        await assert_refused(url)
    assert len(site.log) == connection.MOST_ISSUERS
