"""A real sshd and moto's S3 server, on 127.0.0.1 and with keys of their own."""

import getpass
import gzip
import os
import shutil
import signal
import socket
import subprocess
from contextlib import suppress
from itertools import count
from pathlib import Path
from threading import Thread
from uuid import uuid4

from support import free_ports, program, wait_until

#: logtop keeps a connection for each host, so each test's hosts get new names.
_SERIALS = count()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Sshd:
    """With `folder` first on the PATH, `ssh` leads to this server whatever the host's name is."""

    def __init__(self, folder):
        binary, ssh, [port] = program("sshd"), program("ssh"), free_ports(1)
        self.folder, self._serial = folder, next(_SERIALS)
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)
        for name in ("host", "user"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name], check=True)
        shutil.copy(folder / "user.pub", folder / "authorized")
        (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
        (folder / "server").write_text(
            f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/authorized\n"
            f"PidFile none\nStrictModes no\nUsePAM {'yes' if os.geteuid() == 0 else 'no'}\nMaxStartups 100\n"
            "PasswordAuthentication no\nKbdInteractiveAuthentication no\nSubsystem sftp internal-sftp\n"
        )
        (folder / "client").write_text(
            f"HostName 127.0.0.1\nPort {port}\nUser {getpass.getuser()}\nIdentityFile {folder}/user\n"
            f"IdentitiesOnly yes\nIdentityAgent none\nUserKnownHostsFile {folder}/known\n"
            "KexAlgorithms curve25519-sha256\nLogLevel ERROR\n"
        )
        # A host that is down is sent to a port that nothing listens on.
        (folder / "ssh").write_text(
            f'#!/bin/sh\nfor word; do host=$last; last=$word; done\ncd {folder}\necho $$ >"$host.pid"\n'
            f'[ -e "$host.down" ] && set -- -p {free_ports(1)[0]} "$@"\nexec {ssh} -F client "$@"\n'
        )
        (folder / "ssh").chmod(0o755)
        self._process = subprocess.Popen([binary, "-D", "-f", folder / "server"])
        assert wait_until(lambda: is_listening(port))

    def host(self, name="web1"):
        return f"{name}.test{self._serial}"

    def url(self, path, name="web1"):
        return f"ssh://{self.host(name)}{path}"

    def signal(self, number, name="web1"):
        """Sends a signal to a host's ssh, if that is running."""
        with suppress(OSError):
            pid = int((self.folder / f"{self.host(name)}.pid").read_text())
            if os.path.samefile(f"/proc/{pid}/cwd", self.folder):
                os.kill(pid, number)

    def cut(self, name="web1"):
        (self.folder / f"{self.host(name)}.down").touch()
        self.signal(signal.SIGKILL, name)

    def restore(self, name="web1"):
        (self.folder / f"{self.host(name)}.down").unlink(missing_ok=True)

    def close(self):
        for path in self.folder.glob("*.pid"):
            self.signal(signal.SIGKILL, path.stem.rpartition(".")[0])
        self._process.terminate()
        self._process.wait()


class Bucket:
    """An empty bucket. `refuse` may answer a request in the server's place, with a status and an error's code."""

    def __init__(self, folder):
        import boto3
        from moto.server import DomainDispatcherApplication, create_backend_app
        from werkzeug.serving import WSGIRequestHandler, make_server

        moto, self.requests, self.refuse = DomainDispatcherApplication(create_backend_app), [], lambda request: None

        def application(request, respond):
            self.requests.append(f"{request['REQUEST_METHOD']} {request['PATH_INFO']}?{request['QUERY_STRING']}")
            if not (refusal := self.refuse(request)):
                return moto(request, respond)
            respond(f"{refusal[0]} No", [("Content-Type", "application/xml")])
            return [f"<Error><Code>{refusal[1]}</Code><Message>No.</Message></Error>".encode()]

        quiet = type("Quiet", (WSGIRequestHandler,), {"log": lambda *arguments: None})
        self._server = make_server("127.0.0.1", 0, application, threaded=True, request_handler=quiet)
        Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        self.name, self._credentials = uuid4().hex, Path(folder) / "credentials"
        self.log_in("first")
        endpoint = f"http://127.0.0.1:{self._server.server_port}"
        self.environment = {
            "AWS_ENDPOINT_URL": endpoint,
            "AWS_SHARED_CREDENTIALS_FILE": str(self._credentials),
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "no_proxy": "127.0.0.1",
        }
        os.environ["no_proxy"] = "127.0.0.1"
        self.client = boto3.session.Session("test", "test", region_name="us-east-1").client("s3", endpoint_url=endpoint)
        self.client.create_bucket(Bucket=self.name)

    def log_in(self, key):
        self._credentials.write_text(f"[default]\naws_access_key_id={key}\naws_secret_access_key=dummy\n")

    def url(self, key=""):
        return f"s3://{self.name}/{key}"

    def put(self, key, content):
        data = content if isinstance(content, bytes) else content.encode()
        is_packed = key.endswith(".gz") and isinstance(content, str)
        self.client.put_object(Bucket=self.name, Key=key, Body=gzip.compress(data) if is_packed else data)

    def close(self):
        self._server.shutdown()
        self._server.server_close()
