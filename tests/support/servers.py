"""An HTTP server on loopback that holds files in memory, counts what it sends, and can misbehave."""

import zlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        if (data := server.files.get(self.path.partition("?")[0][1:])) is None:
            return self.send_error(404)
        body, is_partial = data, "Range" in self.headers and not server.ignores_ranges
        self.send_response(206 if is_partial else 200)
        if is_partial:
            start, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            body = data[start : last + 1][: server.longest]
            self.send_header("Content-Range", f"bytes {start}-{start + len(body) - 1}/{len(data)}")
        self.send_header("ETag", f'"{zlib.adler32(data)}"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        server.sent.append(len(body))
        self.wfile.write(body[: len(body) // 2] if server.hangs_up else body)
        return None

    def log_message(self, *_):
        pass


@contextmanager
def http_server(files):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        vars(server).update(files=files, sent=[], ignores_ranges=False, hangs_up=False, longest=None)
        server.url = f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
