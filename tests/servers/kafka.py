"""Apache Kafka as one KRaft node, from the jars that Apache publishes on Maven Central."""

import os
import subprocess
from contextlib import contextmanager, nullcontext

from platformdirs import user_cache_path

from syncline.stack.locks import open_private, wait_for_lock
from syncline.stack.programs import Program, ProgramMissing
from tests.servers.install import find
from tests.servers.ports import free_port
from tests.servers.process import Process, scratch_folder

VERSION = "4.4.0"
JAVA = Program("java", "openjdk=21", oldest=(17,), version_option="-version")
MAVEN = Program("mvn", "maven", oldest=(3, 6))
POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>syncline</groupId><artifactId>test-kafka</artifactId><version>1</version>
  <dependencies>
    {}
  </dependencies>
</project>
"""
DEPENDENCY = "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"
PROPERTIES = """
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@127.0.0.1:{controller}
controller.listener.names=CONTROLLER
listeners=PLAINTEXT://127.0.0.1:{port},CONTROLLER://127.0.0.1:{controller}
log.dirs={folder}/data
log.index.size.max.bytes=65536
log.cleaner.dedupe.buffer.size=2097152
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
group.initial.rebalance.delay.ms=0
metadata.max.idle.interval.ms=0
"""
QUICK_START = [
    *("-Xms256m", "-Xmn128m", "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData"),
    *("-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote"),
]


def jars():
    return from_maven(f"kafka-{VERSION}", [f"org.apache.kafka:kafka_2.13:{VERSION}", "org.slf4j:slf4j-simple:1.7.36"])


def from_maven(name, artifacts):
    """A folder with their jars, and those that they need."""
    folder = user_cache_path("syncline") / "programs" / name
    folder.mkdir(parents=True, exist_ok=True)
    with open_private(folder / "lock") as lock:
        wait_for_lock(lock)
        if not (folder / "jars").exists():
            (folder / "pom.xml").write_text(POM.format("".join(DEPENDENCY.format(*it.split(":")) for it in artifacts)))
            command = [find(MAVEN), "-B", "-q", "dependency:copy-dependencies", "-DoutputDirectory=incoming"]
            env = {"JAVA_HOME": str(find(JAVA).resolve().parents[1])} | dict(os.environ)
            done = subprocess.run(
                command, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
            )
            if done.returncode:
                raise ProgramMissing(f"Maven could not fetch {name}:\n{(done.stdout + done.stderr)[-2000:]}")
            (folder / "incoming").rename(folder / "jars")
    return folder / "jars"


@contextmanager
def kafka(port=None, further_properties="", format_options=(), *, folder=None):
    """Given a `folder`, it goes on with the data that it left there."""
    java = [find(JAVA), *QUICK_START, "-cp", jars() / "*"]
    port = port or free_port()
    with nullcontext(folder) if folder else scratch_folder("kafka") as folder:
        properties = folder / "server.properties"
        properties.write_text(
            (PROPERTIES + further_properties).format(port=port, controller=free_port(), folder=folder)
        )
        format_log = [*java, "kafka.tools.StorageTool", "format", "-t", "c3luY2xpbmUtdGVzdHMtMQ", "-c", properties]
        if not (folder / "data").exists():
            formatted = subprocess.run([*format_log, *format_options], capture_output=True, text=True)
            assert formatted.returncode == 0, formatted.stdout + formatted.stderr
        (folder / "kafka.log").unlink(missing_ok=True)
        with Process([*java, "kafka.Kafka", properties], folder / "kafka.log") as server:
            server.wait_until(lambda: "Kafka Server started" in server.output())
            yield f"kafka://127.0.0.1:{port}"
