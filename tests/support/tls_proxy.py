"""nginx on loopback as a proxy with TLS, which gives each request to the next server in turn."""

import socket
import subprocess
from contextlib import contextmanager, suppress

from tests.support import postgres
from tests.support.browser import require
from tests.support.kafka import _make_certificate

CONFIG = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    log_format upstream '$upstream_addr $request_method $uri'; access_log access.log upstream;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    upstream deedlog {{ {servers} }}
    server {{
        listen 127.0.0.1:{port} ssl; ssl_certificate broker.pem; ssl_certificate_key broker.pem;
        location / {{
            proxy_pass http://deedlog;
            proxy_set_header Host $http_host;
            proxy_set_header X-Forwarded-Proto $scheme;
        }}
    }}
}}
"""


@contextmanager
def tls_proxy(folder, port, urls):
    """Gives the path of its log, which has a line for each request that begins with the server that took it."""
    folder.mkdir()
    _make_certificate(folder)
    servers = " ".join(f"server {url.removeprefix('http://')};" for url in urls)
    (folder / "nginx.conf").write_text(CONFIG.format(servers=servers, port=port))

    def is_listening():
        assert nginx.poll() is None, (folder / "error.log").read_text()
        with suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return True

    with subprocess.Popen([require("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "error.log"]) as nginx:
        try:
            postgres.until(is_listening)
            yield folder / "access.log"
        finally:
            nginx.terminate()
