"""A scripted model for `.ci/newcomer`. It prints its URL, and answers briefly once it has seen an example."""

import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Clerk(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        messages = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
        city = re.findall(r"[A-Z]\w+", "Nowhere " + messages[-1]["content"])[-1]
        text = city if len(messages) > 2 else f"Here it is: {city}."
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": {"content": text}}]}).encode())

    def log_message(self, format: str, *args: object) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 128


server = Server(("127.0.0.1", 0), Clerk)
print(f"http://127.0.0.1:{server.server_port}/v1", flush=True)
server.serve_forever()
