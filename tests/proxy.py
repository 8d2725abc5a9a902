"""A slow and failing link in front of the local S3 server."""

import http.client
import socket
import threading
import time
from collections import namedtuple
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

PIECE = 2**14
SLOW_DOWN = b"<Error><Code>SlowDown</Code><Message>Reduce your request rate.</Message></Error>"

Request = namedtuple("Request", "client method path headers fault")


class Proxy(ThreadingHTTPServer):
    """Passes requests on unchanged, so that their signatures hold.

    latency : seconds added to each request.
    rate : bytes a second, for each body in either direction.
    faults : what befalls the next requests: None, "busy" (503), "silent", "unanswered" (carried
        out, and then 500), "cut" or "stalled" (the connection closes, or hangs, in mid-answer).
    may_delete : whether the bucket's policy allows it.
    listener : a socket to serve on, in place of a new one on loopback.
    """

    def __init__(self, upstream, listener=None):
        super().__init__(None, _Relay, bind_and_activate=False)
        self.socket.close()
        self.socket = listener or socket.create_server(("127.0.0.1", 0))
        self.upstream = urlsplit(upstream).netloc
        self.url = "http://{}:{}".format(*self.socket.getsockname())
        self.latency, self.rate, self.faults = 0, float("inf"), iter(())
        self.may_delete, self.requests, self.closed = True, [], threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closed.set()
        self.shutdown()
        self.server_close()


class _Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):  # clients time out, and are killed
            super().handle()

    def relay(self):
        size = int(self.headers.get("Content-Length", 0))
        body = b"".join(self.rfile.read(min(PIECE, size - at)) for at in self._paced(size))
        self.fault = next(self.server.faults, None)
        self.server.requests.append(
            Request(self.client_address[0], self.command, self.path, self.headers, self.fault)
        )
        time.sleep(self.server.latency)
        if self.fault == "silent" or len(body) < size:
            self._hang()
        elif self.fault == "busy":
            self._answer(503, [], SLOW_DOWN)
        elif not self.server.may_delete and (self.command == "DELETE" or "?delete" in self.path):
            self._answer(403, [], b"")
        else:
            answer = self._pass_on(body)
            self._answer(*(500, [], b"") if self.fault == "unanswered" else answer)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

    def _pass_on(self, body):
        with closing(http.client.HTTPConnection(self.server.upstream)) as upstream:
            upstream.request(self.command, self.path, body, dict(self.headers))
            answer = upstream.getresponse()
            return answer.status, answer.getheaders(), answer.read()

    def _answer(self, status, headers, body):
        self.send_response_only(status)
        for name, value in ({"Content-Length": len(body)} | dict(headers)).items():
            if name != "Transfer-Encoding":
                self.send_header(name, value)
        self.end_headers()
        if self.fault in ("cut", "stalled"):
            body, self.close_connection = body[: len(body) // 2], True
        for at in self._paced(len(body) * (self.command != "HEAD")):
            self.wfile.write(body[at : at + PIECE])
        if self.fault == "stalled":
            self._hang()

    def _paced(self, size):
        for at in range(0, size, PIECE):
            time.sleep(min(PIECE, size - at) / self.server.rate)
            yield at

    def _hang(self):
        self.server.closed.wait()
        self.close_connection = True
