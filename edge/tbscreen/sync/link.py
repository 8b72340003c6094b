"""HTTP to the lab. Certificates are always checked; the station's clock need not be right."""

import ipaddress
import secrets
import ssl
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Protocol

import httpx
import msgspec

from tbscreen.sync.envelope import MAX_SEALED_BYTES, Hello
from tbscreen.sync.errors import (
    LAB_REFUSALS,
    BadAddress,
    BadCertificate,
    LinkDown,
    SyncError,
    WrongRecipient,
)
from tbscreen.sync.wire import HELLO_PATH, SYNC_PATH

_TIMEOUT = httpx.Timeout(45, connect=30)
# From OpenSSL's x509_vfy.h; the ssl module has no names for them.
_NO_CHECK_TIME = 0x200000
_NOT_YET_VALID, _EXPIRED = 9, 10


class Link(Protocol):
    def hello(self) -> Hello: ...

    def exchange(self, request: bytes) -> bytes:
        """The lab's answer to a sealed message, or a SyncError."""


class _OutOfDate(BadCertificate):
    words = (
        "The lab's certificate is not valid at this station's date. "
        "Set the station's clock; if it is right, ask the lab to renew its certificate."
    )


class _Refusal(msgspec.Struct):
    code: str


def checked_url(typed: str) -> str:
    text = typed.strip()
    try:
        url = httpx.URL(text if "://" in text else f"https://{text}")
        if "://" not in text and url.port and _is_loopback(url.host):
            url = url.copy_with(scheme="http")  # as `tbscreen-lab serve` speaks
        url.raw_host.decode().encode("idna")  # as the socket module will
    except (httpx.InvalidURL, UnicodeError):
        url = httpx.URL()
    extras = url.userinfo or url.query or url.fragment or (url.port or 0) > 65535
    if url.scheme not in ("http", "https") or not url.host or extras:
        raise BadAddress("That is not a lab's address. Write it like https://lab.example.org")
    if url.scheme == "http" and not _is_loopback(url.host):
        raise BadAddress(
            "Plain http is allowed only to this computer. Use the lab's https address."
        )
    return str(url).rstrip("/")


class HttpLink:
    """Close it after use. `lab_key` is empty only while enrolling."""

    def __init__(self, url: str, lab_key: str = "", authority: str = "") -> None:
        self._url = httpx.URL(checked_url(url))
        self._lab_key = lab_key
        self._authority = authority
        self._client = self._connect(self._context())

    def close(self) -> None:
        self._client.close()

    def hello(self) -> Hello:
        nonce = secrets.token_hex(16)
        try:
            answer = self._request("GET", f"{HELLO_PATH}?nonce={nonce}")
            hello = msgspec.json.decode(answer, type=Hello)
        except (ValueError, RecursionError):
            raise _not_a_lab() from None
        hello.verify(nonce)
        if self._lab_key not in ("", hello.key):
            raise WrongRecipient
        return hello

    def exchange(self, request: bytes) -> bytes:
        try:
            return self._request("POST", SYNC_PATH, request)
        except _OutOfDate:
            if not self._lab_key:
                raise
        self._judge_dates_by_the_labs_clock()
        return self._request("POST", SYNC_PATH, request)

    def _judge_dates_by_the_labs_clock(self) -> None:
        """Ask the time, signed by the key kept at enrolment. The question carries no data."""
        self.close()
        with self._connect(self._context(_NO_CHECK_TIME)) as self._client:
            offset = self.hello().time - time.monotonic()

        class DatedSocket(ssl.SSLSocket):
            def do_handshake(self, block: bool = False) -> None:
                super().do_handshake(block)
                dates = [str((self.getpeercert() or {})[end]) for end in ("notBefore", "notAfter")]
                first, last = map(ssl.cert_time_to_seconds, dates)
                if not first <= time.monotonic() + offset <= last:
                    self.close()
                    raise BadCertificate(
                        "The lab's certificate is out of date, also by the lab's own clock. "
                        "Ask the lab to renew it, and use a USB stick meanwhile."
                    )

        context = self._context(_NO_CHECK_TIME)
        context.sslsocket_class = DatedSocket
        self._client = self._connect(context)

    def _context(self, flags: int = 0) -> ssl.SSLContext:
        if self._url.scheme == "http":
            return ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # unused; loading authorities is slow
        try:
            context = ssl.create_default_context(cadata=self._authority or None)
        except (ssl.SSLError, TypeError):
            raise BadCertificate(
                "The authority's file holds no certificate. Ask the lab for it in PEM form."
            ) from None
        context.verify_flags |= flags
        return context

    def _connect(self, context: ssl.SSLContext) -> httpx.Client:
        # A proxy named in the environment must not carry plain HTTP off this computer.
        client = httpx.Client(
            base_url=self._url,
            verify=context,
            timeout=_TIMEOUT,
            trust_env=not _is_loopback(self._url.host),
        )
        client.headers.clear()
        return client

    def _request(self, method: str, path: str, content: bytes | None = None) -> bytes:
        headers = {"User-Agent": "tbscreen", "Content-Type": "application/octet-stream"}
        try:
            with self._client.stream(method, path, content=content, headers=headers) as response:
                answer = bytearray()
                for chunk in response.iter_raw():
                    answer += chunk
                    if len(answer) > MAX_SEALED_BYTES:
                        raise _not_a_lab()
        except httpx.TransportError as error:
            raise _failure(error) from error
        if response.status_code == httpx.codes.OK:
            return bytes(answer)
        with suppress(ValueError, KeyError, RecursionError):
            raise LAB_REFUSALS[msgspec.json.decode(answer, type=_Refusal).code]
        if response.is_redirect or response.status_code in (404, 405):
            raise _not_a_lab()
        if response.status_code == httpx.codes.TOO_MANY_REQUESTS:
            raise LinkDown("it asks for a minute's pause")
        raise LinkDown(f"it answered with status {response.status_code}")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _not_a_lab() -> SyncError:
    return BadAddress("What answers at that address is not a lab. Check the address with the lab.")


def _failure(error: httpx.TransportError) -> SyncError:
    for cause in _causes(error):
        if isinstance(cause, ssl.SSLCertVerificationError):
            if cause.verify_code in (_NOT_YET_VALID, _EXPIRED):
                return _OutOfDate()
            return BadCertificate(
                f"The lab's certificate cannot be trusted ({cause.verify_message.rstrip('.')}). "
                "Check the address; if the lab has its own authority, enrol with --authority."
            )
    if isinstance(error, httpx.TimeoutException):
        return LinkDown("no answer in time")
    return LinkDown(str(error).rstrip(".") or "the connection broke")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__ or error.__context__
