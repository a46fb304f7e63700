"""Real servers on 127.0.0.1, for as long as a block.

The programs are in the folder SQUASHCLI_TEST_SERVERS, or on the PATH; else the test is skipped.
"""

import contextlib
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path

import pytest

KEY, SECRET = "made-up-key", "made-up-secret"


def _program(name):
    if folder := os.environ.get("SQUASHCLI_TEST_SERVERS"):
        return Path(folder, name)
    path = shutil.which(name)
    return Path(path).resolve() if path else pytest.skip(f"{name} is not installed")


def _free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextlib.contextmanager
def _running(command, probe, stop, **how):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, **quiet, **how) as server:
        try:
            deadline = time.monotonic() + 60
            while True:
                try:
                    probe()
                    break
                except Exception:
                    if server.poll() is not None or time.monotonic() > deadline:
                        raise
                    time.sleep(0.1)
            yield
        finally:
            server.send_signal(stop)


@contextlib.contextmanager
def minio():
    """Gives its address."""
    program, address = _program("minio"), f"127.0.0.1:{_free_port()}"
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with tempfile.TemporaryDirectory() as folder:
        settings = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, "HOME": folder}
        settings |= {"MINIO_BROWSER": "off", "MINIO_UPDATE": "off", "PATH": os.environ["PATH"]}
        with _running(
            [program, "server", "--quiet", "--address", address, f"{folder}/data"],
            lambda: opener.open(f"http://{address}/minio/health/cluster", timeout=5).close(),
            signal.SIGKILL,
            env=settings,
        ):
            yield address


@contextlib.contextmanager
def postgresql():
    """Gives its URL."""
    adbc = pytest.importorskip("adbc_driver_postgresql.dbapi")
    programs, port = _program("initdb").parent, _free_port()
    url = f"postgresql://tester@127.0.0.1:{port}/postgres"
    with tempfile.TemporaryDirectory() as folder:
        how = {"cwd": folder}
        if os.geteuid() == 0:  # it refuses to run as root
            how["user"] = pwd.getpwnam("nobody").pw_uid
            os.chown(folder, how["user"], -1)
        setup = [programs / "initdb", "-D", "data", "-U", "tester", "-A", "trust", "--no-sync"]
        subprocess.run(
            [*setup, "-E", "UTF8", "--no-locale"], check=True, capture_output=True, **how
        )
        with _running(
            [
                programs / "postgres",
                "-D",
                "data",
                "-h",
                "127.0.0.1",
                "-p",
                str(port),
                "-k",
                "",
                "-F",
            ],
            lambda: adbc.connect(url).close(),
            signal.SIGQUIT,
            **how,
        ):
            yield url
