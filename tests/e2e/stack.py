"""The services as separate processes, as they run in production."""

import json
import os
import signal
import subprocess
import sys

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.servers.ports import free_port
from tests.servers.process import Process
from tests.servers.settings import ADMIN_TOKEN

SERVICES = ("scheduler", "executor", "tracer", "webhook-gateway")
SYNCLINE = [sys.executable, "-m", "syncline"]


class Replica:
    """One process of a service. It keeps its port and its log when it is started again."""

    def __init__(self, service, folder, port, env, command=SYNCLINE):
        self.service, self.port, self.env, self.command = service, port, env, command
        self.url = f"http://127.0.0.1:{port}"
        self.log = folder / f"{service}-{port}.log"
        self.http = httpx.Client(
            base_url=self.url, headers={"Authorization": f"Bearer {ADMIN_TOKEN}"}, timeout=30, trust_env=False
        )
        self._process = None

    @property
    def running(self):
        return self._process is not None and self._process.running

    @property
    def keeper_id(self):
        """The id of its parent process."""
        return self._process.keeper_id

    def launch(self):
        self.kill()
        self._process = Process([*self.command, "serve", self.service, "--port", self.port], self.log, env=self.env)

    def wait_until_ready(self):
        self._process.wait_until(self._is_ready)

    def start(self):
        self.launch()
        self.wait_until_ready()

    def ask_to_stop(self):
        self._process.send(signal.SIGTERM)

    def wait(self):
        """Its exit status."""
        return self._process.wait()

    def stop(self):
        self.ask_to_stop()
        return self.wait()

    def kill(self):
        """As when its machine fails: its children die with it."""
        if self._process:
            self._process.close()

    def restart(self):
        if self.running:
            self.stop()
        self.start()

    def pause(self):
        self._process.send(signal.SIGSTOP)

    def resume(self):
        self._process.send(signal.SIGCONT)

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        families = text_string_to_metric_families(self.http.get("/metrics").text)
        samples = (sample for family in families for sample in family.samples)
        return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())

    def close(self):
        self.kill()
        self.http.close()

    def _is_ready(self):
        try:
            reply = self.http.get("/readyz")
        except httpx.TransportError:
            return False
        assert reply.is_success, reply.text
        return True


class Stack:
    """`stack["executor"]` is a service's first replica."""

    def __init__(self, folder, env):
        ports = {service: free_port() for service in SERVICES}
        self.folder = folder
        public_url = f"http://127.0.0.1:{ports['webhook-gateway']}"
        self.env = os.environ | {"SYNCLINE_PUBLIC_URL": public_url, "SYNCLINE_OWN_MACHINE": "true"} | env
        self._first = {service: Replica(service, folder, port, self.env) for service, port in ports.items()}
        self._further = []
        self._shown = {}

    def __getitem__(self, service):
        return self._first[service]

    def add_replica(self, service, **env):
        replica = Replica(service, self.folder, free_port(), self.env | env)
        self._further.append(replica)
        replica.start()
        return replica

    def cli(self, *args, status=None, cwd=None, env=None):
        """Runs the real command, which knows nothing but the addresses and the token. `status` is checked if given."""
        connection = {
            "SYNCLINE_URL": self["scheduler"].url,
            "SYNCLINE_TRACES_URL": self["tracer"].url,
            "SYNCLINE_TOKEN": ADMIN_TOKEN,
            "COLUMNS": "200",
        }
        done = subprocess.run(
            [*SYNCLINE, *map(str, args)],
            cwd=cwd or self.folder,
            env=os.environ | connection | (env or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert status in (None, done.returncode), f"{args} ended with {done.returncode}:\n{done.stdout}{done.stderr}"
        return done

    def json(self, *args, status=0, **options):
        """What the command prints with `--json`."""
        return json.loads(self.cli(*args, "--json", status=status, **options).stdout)

    def restore(self):
        """Leaves exactly the first replica of each service running and ready."""
        while self._further:
            self._further.pop().close()
        for replica in self._first.values():
            if replica.running:
                replica.resume()
            else:
                replica.launch()
        for replica in self._first.values():
            replica.wait_until_ready()

    def new_logs(self):
        """What the services have logged since the last call."""
        parts = []
        for log in sorted(self.folder.glob("*.log")):
            text = log.read_text(errors="replace")
            if new := text[self._shown.get(log, 0) :]:
                parts.append(f"--- {log.stem}\n{new}")
            self._shown[log] = len(text)
        return "".join(parts)

    def close(self):
        for replica in (*self._first.values(), *self._further):
            replica.close()
