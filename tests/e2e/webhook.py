"""A webhook endpoint on loopback that can be taken down and brought back."""

import http.server
import json
import threading

from harness import free_port, wait_until


class Webhook:
    """While `status` is not 200 it takes nothing."""

    def __init__(self):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/in%20box?from=xlfs"
        self.status = 200
        self.requests = []
        self._server = None

    def start(self):
        hook = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                status = hook.status
                if status == 200:
                    hook.requests.append((self.path, self.headers, body))
                self.send_response(status)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = http.server.HTTPServer(("127.0.0.1", self.port), Handler)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def stop(self):
        if self._server:
            self._server.shutdown()
            self._server.server_close()
            self._server = None

    def events(self):
        """Each as its name without "s3:Object", and its key."""
        bodies = [body for _, _, body in self.requests]
        return [(b["EventName"][len("s3:Object") :], b["Key"].partition("/")[2]) for b in bodies]

    def wait_for(self, name, key):
        """Returns that event's record."""
        wait_until(lambda: (name, key) in self.events(), f"{name} of {key}", timeout=60)
        return self.requests[self.events().index((name, key))][2]["Records"][0]

    def attach(self, server, *settings):
        """Makes it the server's target "hook", and returns the ARN."""
        target = ["notify_webhook:hook", f"endpoint={self.url}", *settings]
        server.lab.mc("admin", "config", "set", server.name, *target)
        return "arn:minio:sqs::hook:webhook"
