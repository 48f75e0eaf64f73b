"""Requests to one service. Its token goes to no other host, and into no message."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from time import monotonic, sleep
from typing import TypeAlias, TypeVar
from urllib.parse import urlencode, urljoin, urlsplit

import msgspec
import requests
from urllib3.exceptions import HTTPError

from ci_matrix.remote.errors import ServiceError
from ci_matrix.remote.limits import rate_limit_wait

T = TypeVar("T")
Notify: TypeAlias = Callable[[str], None]

TRIES = 3
MAX_REDIRECTS = 5
MAX_WAIT = 180  # seconds for a rate limit to lift; beyond that, we say when to come back
MAX_JSON = 64 * 2**20
BODY_TIMEOUTS = 20  # a whole body may take this many times the time-out


class _Refusal(msgspec.Struct):
    message: str = ""


@dataclass(kw_only=True)
class Http:
    name: str
    base: str
    variable: str  # where the token comes from
    token: str = field(repr=False)
    token_header: tuple[str, str]  # its name, and what precedes the token
    token_origins: tuple[str, ...] = ()  # besides the base's
    headers: Mapping[str, str] = field(default_factory=dict)
    timeout: float
    notify: Notify

    def __post_init__(self) -> None:
        self._session = requests.Session()
        self._session.auth = lambda request: request  # or .netrc would replace the token
        self._given_up: dict[str, str] = {}  # by origin, lest each of 200 logs wait in turn
        self._next_write = 0.0

    def get(self, path: str, kind: type[T], query: Mapping[str, object] | None = None) -> T:
        return self.parse(self.send("GET", path, query=query), kind)

    def download(self, path: str, query: Mapping[str, object] | None = None) -> Iterator[bytes]:
        yield from self.chunks(self.send("GET", path, query=query))

    def write(self, method: str, path: str, body: object = None) -> None:
        if not self.token:
            raise ServiceError(f"{self.name} allows this only with a token; set {self.variable}")
        if (early := self._next_write - monotonic()) > 0:
            sleep(early)
        self._next_write = monotonic() + 1
        response = self.send(method, path, body=body)
        # A login page also answers 200, and then nothing was done.
        self._decode(self.read(response, MAX_JSON).strip() or b"{}", object, response.url)

    def send(
        self,
        method: str,
        path: str,
        query: Mapping[str, object] | None = None,
        body: object = None,
        headers: Mapping[str, str] | None = None,
    ) -> requests.Response:
        """`path` follows the base, or is a whole URL that the service gave."""
        url = path if path.startswith(("http://", "https://")) else self.base + path
        url += f"?{urlencode(query)}" if query else ""
        start = _origin(url)
        trusted = self._gets_token(start)
        for _ in range(MAX_REDIRECTS + 1):
            trusted = trusted and _origin(url) == start
            if self.base.startswith("https:") and not url.startswith("https:"):
                raise ServiceError(f"{self.name} points to {_origin(url)}, which is not https")
            sent = {"User-Agent": "ci-matrix", **self.headers, **(headers or {})}
            if trusted and self.token:
                sent[self.token_header[0]] = self.token_header[1] + self.token
            response = self._patiently(method, url, body, sent)
            if not response.is_redirect:
                return response
            response.close()
            url = urljoin(url, response.headers["location"])
        raise ServiceError(f"{self.name} redirects without end; check its URL, {self.base}")

    def parse(self, response: requests.Response, kind: type[T]) -> T:
        return self._decode(self.read(response, MAX_JSON), kind, response.url)

    def _decode(self, data: bytes, kind: type[T], url: str) -> T:
        try:
            return msgspec.json.decode(data, type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            what = f"{_where(url)} is not what {self.name}'s API sends ({error})"
            raise self._error(f"{what}; check the URL, {self.base}") from None

    def read(self, response: requests.Response, most: int) -> bytes:
        data = bytearray()
        for chunk in self.chunks(response):
            data += chunk
            if len(data) > most:
                raise self._error(f"{_where(response.url)} is over {most:,} bytes")
        return bytes(data)

    def chunks(self, response: requests.Response) -> Iterator[bytes]:
        deadline = monotonic() + self.timeout * BODY_TIMEOUTS
        with response, suppress(HTTPError, OSError):
            while monotonic() < deadline:  # read1 returns what has come, however little
                if not (chunk := response.raw.read1(2**16, decode_content=True)):
                    return
                yield chunk
        raise self._error(f"{_where(response.url)} stalled or broke off; try again")

    def _gets_token(self, origin: str) -> bool:
        return origin in (_origin(self.base), *self.token_origins)

    def _patiently(
        self, method: str, url: str, body: object, headers: Mapping[str, str]
    ) -> requests.Response:
        """Waits out rate limits and passing faults."""
        origin, tries = _origin(url), 0
        while origin not in self._given_up:
            tries += 1
            may_repeat = tries < TRIES and method != "POST"  # which may have taken effect
            try:
                response = self._session.request(
                    method,
                    url,
                    json=body,
                    headers=headers,
                    timeout=self.timeout,
                    allow_redirects=False,
                    stream=True,
                )
            except (requests.RequestException, ValueError) as error:
                if may_repeat:
                    sleep(tries)
                else:
                    self._given_up[origin] = f"{origin} {self._fault(error)}"
                continue
            if (status := response.status_code) < 400:
                return response
            message = self._message(response)
            wait = rate_limit_wait(status, response.headers, message, tries)
            if wait is not None:
                self._wait(origin, wait, tries)
            elif status >= 500 and may_repeat:
                sleep(tries)
            else:
                what = f"{self.name} answered {status} ({message}) to {method} {_where(url)}"
                raise self._error(what + self._advice(method, origin, status), status)
        raise self._error(self._given_up[origin])

    def _wait(self, origin: str, seconds: float, tries: int) -> None:
        if seconds <= MAX_WAIT and tries < TRIES:
            self.notify(f"waiting {seconds:.0f} s for {self.name}'s rate limit")
            sleep(seconds)
            return
        advice = f"try again in {max(math.ceil(seconds / 60), 1)} min"
        higher = "" if self.token else f", or set {self.variable} for a higher one"
        self._given_up[origin] = f"{self.name}'s rate limit is used up; {advice}{higher}"

    def _message(self, response: requests.Response) -> str:
        with suppress(ServiceError, ValueError):
            return msgspec.json.decode(self.read(response, 2**16), type=_Refusal).message
        return response.reason

    def _fault(self, error: Exception) -> str:
        """The library's own words would show signed URLs."""
        if isinstance(error, requests.Timeout):
            return f"gave no answer in {self.timeout:g} s; try again, or raise CI_MATRIX_TIMEOUT"
        if isinstance(error, requests.exceptions.SSLError):
            return "has no certificate that we trust; set REQUESTS_CA_BUNDLE to your CA's"
        return "cannot be reached; check the network and the URL"

    def _advice(self, method: str, origin: str, status: int) -> str:
        if status >= 500 and method == "POST":
            return "; it may have taken effect, so look there before you try again"
        if status in (401, 403, 404) and self._gets_token(origin):
            return f"; {'check the rights of' if self.token else 'set'} {self.variable}"
        return "; try again later" if status >= 500 else ""

    def _error(self, message: str, status: int = 0) -> ServiceError:
        return ServiceError(message.replace(self.token, "***") if self.token else message, status)


def _origin(url: str) -> str:
    try:
        parts = urlsplit(url)
    except ValueError:
        raise ServiceError("the service sent a link that is no URL") from None
    return f"{parts.scheme}://{parts.netloc}".lower()


def _where(url: str) -> str:
    """Without the query, which signs a download link."""
    return url.partition("?")[0]
