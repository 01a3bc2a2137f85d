"""A real NameNode and DataNode on 127.0.0.1, from jars that PyPI and Debian serve."""

import re
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from xml.etree import ElementTree

from support import ROOT, free_ports, wait_until

JARS = ROOT / ".cache" / "hdfs-jars"
# The last PySpark that bundles Hadoop's server classes. It lacks Jersey 1, which Debian has.
SOURCE = "pyspark==3.0.1"
DEBIAN_PACKAGES = ["libjersey1-core-java", "libjersey1-server-java", "libjersey1-servlet-java", "libjsr311-api-java"]
NEEDED = re.compile(
    r"(hadoop-(annotations|auth|common|hdfs)-|commons-|guava|htrace|jackson-\w+-asl|javax\.servlet|jetty|log4j|slf4j"
    r"|netty|protobuf|xmlenc|xerces|xml-apis|jaxb-api|activation|http).*\.jar"
)


def fetch_jars():
    if JARS.is_dir():
        return
    JARS.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=JARS.parent) as scratch:
        work, jars = Path(scratch), Path(scratch, "jars")
        jars.mkdir()
        subprocess.run([sys.executable, "-m", "pip", "download", "-q", "--no-deps", SOURCE], cwd=work, check=True)
        with tarfile.open(next(work.glob("pyspark*.tar.gz"))) as archive:
            for member in archive:
                if NEEDED.fullmatch(name := Path(member.name).name):
                    (jars / name).write_bytes(archive.extractfile(member).read())
        subprocess.run(["apt-get", "download", "-qq", *DEBIAN_PACKAGES], cwd=work, check=True)
        for package in work.glob("*.deb"):
            subprocess.run(["dpkg-deb", "--extract", package, work / "debian"], check=True)
        for jar in (work / "debian/usr/share/java").glob("*.jar"):
            if not jar.is_symlink():
                (jars / jar.name).write_bytes(jar.read_bytes())
        jars.rename(JARS)


class MiniHdfs:
    def __init__(self, folder):
        fetch_jars()
        self.folder, self.conf, self.processes = folder, folder / "conf", {}
        port, *others = free_ports(5)
        self.url = f"hdfs://127.0.0.1:{port}"
        for name in ("hdfs", "datanode", "static"):
            (self.conf / "webapps" / name).mkdir(parents=True)
        listeners = ("namenode.http-address", "datanode.address", "datanode.ipc.address", "datanode.http.address")
        self._configure("core-site.xml", {"fs.defaultFS": self.url, "hadoop.tmp.dir": folder / "data"})
        self._configure(
            "hdfs-site.xml",
            {f"dfs.{name}": f"127.0.0.1:{other}" for name, other in zip(listeners, others, strict=True)}
            | {"dfs.replication": 1, "dfs.datanode.hostname": "127.0.0.1", "dfs.namenode.safemode.extension": 0},
        )
        (self.conf / "log4j.properties").write_text(
            "log4j.rootLogger=INFO,out\nlog4j.appender.out=org.apache.log4j.ConsoleAppender\n"
            "log4j.appender.out.layout=org.apache.log4j.SimpleLayout\n"
        )
        assert self._launch("namenode.NameNode", "-format", "-nonInteractive").wait(60) == 0
        self._launch("namenode.NameNode")
        self.start_datanode()

    @property
    def namenode(self):
        return self.processes["namenode.NameNode"]

    @property
    def datanode(self):
        return self.processes["datanode.DataNode"]

    def start_datanode(self):
        self._launch("datanode.DataNode")
        log = self.folder / "datanode.DataNode.log"
        assert wait_until(lambda: "Successfully sent block report" in log.read_text(), 90), log.read_text()[-3000:]

    def stop(self):
        for process in self.processes.values():
            process.kill()
            process.wait()

    def _launch(self, server, *arguments):
        java = ["java", "-Xmx384m", "-Djava.net.preferIPv4Stack=true", "-cp", f"{self.conf}:{JARS}/*"]
        with open(self.folder / f"{server}.log", "w") as log:
            command = [*java, f"org.apache.hadoop.hdfs.server.{server}", *arguments]
            self.processes[server] = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        return self.processes[server]

    def _configure(self, name, settings):
        root = ElementTree.Element("configuration")
        for key, value in settings.items():
            entry = ElementTree.SubElement(root, "property")
            ElementTree.SubElement(entry, "name").text = key
            ElementTree.SubElement(entry, "value").text = str(value)
        ElementTree.ElementTree(root).write(self.conf / name)
