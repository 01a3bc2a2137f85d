"""Real web servers on 127.0.0.1."""

import os
import socket
import subprocess

from support import free_ports, program, wait_until


class Server:
    def __init__(self, folder):
        self.folder, self.log, self.port, self.process = folder, folder / "access.log", free_ports(1)[0], None

    def nginx(self, log_format="", more="", answers="return 200 hello;"):
        temporary = "".join(
            f"{kind}_temp_path {self.folder}/tmp;" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        (self.folder / "conf").write_text(
            f"daemon off; pid {self.folder}/pid; events {{}}\nhttp {{ {temporary}\n{log_format}\n"
            f"access_log {self.log} {'custom' * bool(log_format)};\n"
            f"{more}server {{ listen 127.0.0.1:{self.port}; {answers} }} }}"
        )
        self._run(program("nginx"), "-c", self.folder / "conf", "-e", self.folder / "errors")

    def apache(self, log_format):
        binary, user = program("apache2"), "User nobody\nGroup nogroup\n" * (os.geteuid() == 0)
        modules = "".join(
            f"LoadModule {name}_module /usr/lib/apache2/modules/mod_{name}.so\n" for name in ("mpm_event", "authz_core")
        )
        (self.folder / "conf").write_text(
            f"{modules}ServerName shop.example\nListen 127.0.0.1:{self.port}\nPidFile pid\nErrorLog errors\n"
            f"DocumentRoot {self.folder}\n{user}"
            f"{log_format}\nCustomLog {self.log} custom\n"
        )
        self._run(binary, "-d", self.folder, "-f", self.folder / "conf", "-DFOREGROUND")

    def send(self, request, *headers, client="127.0.0.1"):
        with socket.create_connection(("127.0.0.1", self.port), 10, (client, 0)) as connection:
            connection.sendall(b"\r\n".join([request, b"Host: shop.example", b"Connection: close", *headers, b"", b""]))
            while connection.recv(65536):
                pass

    def _run(self, *command):
        self.process = subprocess.Popen(command, start_new_session=True)
        assert wait_until((self.folder / "pid").exists)
