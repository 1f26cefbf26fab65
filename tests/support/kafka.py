"""Apache Kafka itself: one KRaft node on loopback, from Apache's jars, in a temporary folder."""

import base64
import fcntl
import ipaddress
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

VERSION = "4.4.0"
PASSWORD = "pw-" + secrets.token_hex(8)
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "deedlog-tests", f"kafka-{VERSION}")
QUICK_START = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")

# Maven resolves a build extension by itself. Its dependency plugin would be a larger download than Kafka.
_POM = f"""<project><modelVersion>4.0.0</modelVersion>
<groupId>deedlog</groupId><artifactId>broker</artifactId><version>1</version><packaging>pom</packaging>
<build><plugins><plugin>
  <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{VERSION}</version>
  <extensions>true</extensions>
  <dependencies><dependency>
    <groupId>org.apache.kafka</groupId><artifactId>kafka-tools</artifactId><version>{VERSION}</version>
    <exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>
  </dependency></dependencies>
</plugin></plugins></build></project>"""

_SETTINGS = """
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:{controller}
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://127.0.0.1:{plain},SASL_SSL://127.0.0.1:{secure},CONTROLLER://127.0.0.1:{controller}
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT
log.dirs={folder}/data
ssl.keystore.type=PEM
ssl.keystore.location={folder}/broker.pem
sasl.enabled.mechanisms=PLAIN
listener.name.sasl_ssl.plain.sasl.jaas.config=\
org.apache.kafka.common.security.plain.PlainLoginModule required user_relay="{password}";
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
broker.heartbeat.interval.ms=300
broker.session.timeout.ms=4000
log.cleaner.backoff.ms=100
log.cleaner.dedupe.buffer.size=16777216
log.segment.delete.delay.ms=0
log.initial.task.delay.ms=100
"""


class Unavailable(Exception):
    """Java, Maven or Kafka's jars cannot be had here."""


def classpath():
    """The class path of Kafka's jars, which are fetched once and cached."""
    if not shutil.which("java"):
        raise Unavailable("Java is not installed (Debian: apt-get install default-jre-headless maven)")
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (CACHE / "fetched").exists():
            _fetch()
    return os.pathsep.join(map(str, sorted(CACHE.rglob("*.jar"))))


def _fetch():
    if not shutil.which("mvn"):
        raise Unavailable("Maven is not installed (Debian: apt-get install maven)")
    (CACHE / "pom.xml").write_text(_POM)
    command = ["mvn", "--batch-mode", "--quiet", f"-Dmaven.repo.local={CACHE / 'jars'}", "validate"]
    environment = os.environ | {"MAVEN_OPTS": " ".join([os.environ.get("MAVEN_OPTS", ""), *QUICK_START])}
    done = subprocess.run(command, cwd=CACHE, env=environment, capture_output=True, text=True, timeout=600)
    if done.returncode:
        raise Unavailable(f"Maven could not fetch Kafka {VERSION}: {done.stdout[:600]}")
    (CACHE / "fetched").touch()


def java(main, *arguments, options=QUICK_START):
    return ["java", "-Xmx1g", *options, "-cp", classpath(), main, *map(str, arguments)]


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Broker:
    """A running broker. `address` takes anyone; `secure_address` wants TLS, and the user "relay" with PASSWORD."""

    def __init__(self, parent=None, java_options=QUICK_START):
        self._parent, self._java_options = parent, java_options

    def __enter__(self):
        classpath()
        self.folder = Path(tempfile.mkdtemp(prefix="deedlog-kafka-", dir=self._parent))
        ports = {name: _free_port() for name in ("plain", "secure", "controller")}
        self._port = ports["plain"]
        self.address, self.secure_address = (f"127.0.0.1:{ports[name]}" for name in ("plain", "secure"))
        self.certificate = _make_certificate(self.folder)
        self._settings = self.folder / "server.properties"
        self._settings.write_text(_SETTINGS.format(folder=self.folder, password=PASSWORD, **ports))
        cluster = base64.urlsafe_b64encode(b"d" + os.urandom(15)).decode().rstrip("=")
        formatting = java("kafka.tools.StorageTool", "format", "-t", cluster, "-c", self._settings)
        subprocess.run(formatting, check=True, capture_output=True)
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        shutil.rmtree(self.folder)

    def start(self):
        command = java("kafka.Kafka", self._settings, options=self._java_options)
        with open(self.folder / "output", "a") as output:
            self.process = subprocess.Popen(command, stdout=output, stderr=output)
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline and self.process.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", self._port)):
                return
            time.sleep(0.05)
        self.kill()
        raise RuntimeError((self.folder / "output").read_text())

    def kill(self):
        self.process.kill()
        self.process.wait()

    def files_holding(self, data):
        found = []
        for path in (self.folder / "data").rglob("*"):
            # Indexes are large, sparse and hold only numbers.
            if not path.name.endswith("index"):
                with suppress(FileNotFoundError, IsADirectoryError):
                    found += [path] * (data in path.read_bytes())
        return found


def _make_certificate(folder):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "test broker")])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    hosts = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    pem = serialization.Encoding.PEM
    public = builder.add_extension(hosts, critical=False).sign(key, hashes.SHA256()).public_bytes(pem)
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "broker.pem").write_bytes(private + public)
    (folder / "certificate.pem").write_bytes(public)
    return folder / "certificate.pem"
