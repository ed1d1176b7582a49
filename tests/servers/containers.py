"""Servers as containers. Each is a context manager that gives the server's URL."""

from contextlib import contextmanager

from testcontainers.community.postgres import PostgresContainer
from testcontainers.community.redis import RedisContainer
from testcontainers.core.container import DockerContainer
from testcontainers.core.wait_strategies import LogMessageWaitStrategy

from tests.servers.kafka import VERSION
from tests.servers.ports import free_port


def _address(container, port):
    return f"{container.get_container_host_ip()}:{container.get_exposed_port(port)}"


@contextmanager
def mongo():
    container = (
        DockerContainer("mongo:8.0").with_exposed_ports(27017).with_env("GLIBC_TUNABLES", "glibc.pthread.rseq=1")
    )
    with container.waiting_for(LogMessageWaitStrategy("Waiting for connections")):
        yield f"mongodb://{_address(container, 27017)}"


@contextmanager
def redis():
    with RedisContainer("redis:8.8") as container:
        yield f"redis://{_address(container, 6379)}/0"


@contextmanager
def postgres():
    with PostgresContainer("postgres:18", password="a-test-password", driver=None) as container:
        yield container.get_connection_url()


@contextmanager
def mysql():
    container = (
        DockerContainer("mysql:8.4")
        .with_exposed_ports(3306)
        .with_env("MYSQL_ROOT_PASSWORD", "a-test-password")
        .with_command("--skip-log-bin --sql-mode=ANSI_QUOTES --default-time-zone=+09:00")
    )
    with container.waiting_for(LogMessageWaitStrategy(r"ready for connections.*port: 3306 ")):
        yield f"mysql://root:a-test-password@{_address(container, 3306)}/mysql"


@contextmanager
def mariadb():
    container = (
        DockerContainer("mariadb:10.11")
        .with_exposed_ports(3306)
        .with_env("MARIADB_ROOT_PASSWORD", "a-test-password")
        .with_command("--sql-mode=ANSI_QUOTES --default-time-zone=+09:00")
    )
    with container.waiting_for(LogMessageWaitStrategy(r"port: 3306 ")):
        yield f"mysql://root:a-test-password@{_address(container, 3306)}/mysql"


@contextmanager
def kafka():
    # A broker tells its clients its own address, so the port is chosen first.
    port = free_port()
    container = (
        DockerContainer(f"apache/kafka:{VERSION}")
        .with_bind_ports(9092, port)
        .with_envs(
            KAFKA_NODE_ID="1",
            KAFKA_PROCESS_ROLES="broker,controller",
            KAFKA_CONTROLLER_QUORUM_VOTERS="1@localhost:9093",
            KAFKA_CONTROLLER_LISTENER_NAMES="CONTROLLER",
            KAFKA_LISTENERS="PLAINTEXT://:9092,INSIDE://:9094,CONTROLLER://:9093",
            KAFKA_ADVERTISED_LISTENERS=f"PLAINTEXT://127.0.0.1:{port},INSIDE://localhost:9094",
            KAFKA_LISTENER_SECURITY_PROTOCOL_MAP="PLAINTEXT:PLAINTEXT,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT",
            KAFKA_INTER_BROKER_LISTENER_NAME="INSIDE",
            KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR="1",
            KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS="0",
        )
    )
    with container.waiting_for(LogMessageWaitStrategy("Kafka Server started")):
        yield f"kafka://127.0.0.1:{port}"
