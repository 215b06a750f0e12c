"""A loopback proxy before an S3 server. It counts bytes, adds latency, and can answer for it."""

import http.client
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

BLOCK_BYTES = 1 << 20


@dataclass
class Request:
    method: str
    path: str  # /bucket/key
    query: str
    headers: Message
    fetched: int = 0  # bytes of the reply's body


class Reply(NamedTuple):
    status: int
    body: bytes = b""
    cut_short: bool = False  # the connection drops before the promised end


class Proxy(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, upstream: str) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream = urlsplit(upstream).netloc
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests: list[Request] = []
        self.latency = 0.0
        # Sees each request first. Unless it gives a reply, the request is passed on.
        self.intercept: Callable[[Request], Reply | None] = lambda request: None

    def fetched(self, prefix: str) -> int:
        return sum(each.fetched for each in self.requests if each.path.startswith(prefix))


@contextmanager
def proxy_to(upstream: str) -> Iterator[Proxy]:
    with Proxy(upstream) as proxy:
        threading.Thread(target=proxy.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()


class _Handler(BaseHTTPRequestHandler):
    server: Proxy
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        self.upstream = http.client.HTTPConnection(self.server.upstream)
        with suppress(OSError, http.client.HTTPException):  # clients get killed
            super().handle()
        self.upstream.close()

    def relay(self) -> None:
        length = int(self.headers.get("Content-Length", 0))
        if len(body := self.rfile.read(length)) < length:
            raise ConnectionResetError
        path, _, query = self.path.partition("?")
        request = Request(self.command, unquote(path), query, self.headers)
        self.server.requests.append(request)
        time.sleep(self.server.latency)
        if reply := self.server.intercept(request):
            self._answer(reply)
        else:
            self._pass_on(request, body)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def _answer(self, reply: Reply) -> None:
        self.send_response_only(reply.status)
        self.send_header("Content-Length", str(len(reply.body) + reply.cut_short))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply.body)
        self.close_connection = reply.cut_short

    def _pass_on(self, request: Request, body: bytes) -> None:
        # Host stays as it is, since the signature covers it.
        headers = {name: text for name, text in self.headers.items() if name.lower() != "expect"}
        self.upstream.request(self.command, self.path, body or None, headers)
        reply = self.upstream.getresponse()
        blocks = iter(lambda: reply.read(BLOCK_BYTES), b"")
        self.send_response_only(reply.status)
        for name, text in reply.getheaders():
            if name.lower() not in ("connection", "transfer-encoding"):
                self.send_header(name, text)
        if reply.getheader("Content-Length") is None:
            whole = reply.read()
            blocks = iter([whole])
            self.send_header("Content-Length", str(len(whole)))
        self.end_headers()
        for block in blocks:
            request.fetched += len(block)
            self.wfile.write(block)
