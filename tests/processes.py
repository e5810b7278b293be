"""Real `semrecall` processes, for the acceptance tests and the benchmarks."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import httpx
import psutil

from tests.harness import Api

SEMRECALL = [sys.executable, "-m", "semrecall"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def environment(**settings):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("SEMRECALL_")}
    return inherited | {f"SEMRECALL_{name.upper()}": str(value) for name, value in settings.items()}


def semrecall(*arguments, cwd=None, **settings):
    command = [*SEMRECALL, *map(str, arguments)]
    return subprocess.run(
        command, env=environment(**settings), cwd=cwd, capture_output=True, text=True
    )


class Server(Api):
    def __init__(self, process, url):
        self.process, self.url = process, url
        self.client = httpx.AsyncClient(base_url=url, timeout=3600, trust_env=False)

    def workers(self):
        """Its child processes, of which Postgres is none."""
        return psutil.Process(self.process.pid).children()

    async def until_workers(self, count):
        while f"semrecall_workers {count}.0" not in (await self.client.get("/metrics")).text:
            await asyncio.sleep(0.2)


class Cluster:
    """Servers and workers with one configuration, which all end when it is left."""

    def __init__(self, folder: Path, toml, command=SEMRECALL, **settings):
        self.folder, self._command, self._processes = folder, command, []
        (folder / "semrecall.toml").write_text(toml)
        self._environment = environment(**{"data_dir": folder / "data"} | settings)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for process in self._processes:
            process.send_signal(signal.SIGTERM)
        for process in self._processes:
            try:
                process.wait(40)
            except subprocess.TimeoutExpired:
                process.kill()
                raise

    def spawn(self, *arguments, **options):
        with (self.folder / "log").open("a") as log:
            command = [*self._command, *map(str, arguments)]
            process = subprocess.Popen(
                command, env=self._environment, cwd=self.folder, stderr=log, **options
            )
        self._processes.append(process)
        return process

    def log(self):
        return (self.folder / "log").read_text()

    def serve(self, *arguments, wait=True, **options):
        port = free_port()
        process = self.spawn("serve", "--port", port, *arguments, **options)
        server = Server(process, f"http://127.0.0.1:{port}")
        return self.ready(server) if wait else server

    def ready(self, server):
        deadline = time.monotonic() + 120
        with httpx.Client(trust_env=False, timeout=120) as client:
            while server.process.poll() is None and time.monotonic() < deadline:
                try:
                    client.get(f"{server.url}/healthz").raise_for_status()
                    return server
                except httpx.HTTPError:
                    time.sleep(0.02)
        raise AssertionError(f"the server did not start:\n{self.log()}")

    def worker(self):
        return self.spawn("worker")
