"""Real servers on loopback, each stopped with all that it started."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import time
import urllib.request

import installing

HOST = "127.0.0.1"
KEY, SECRET = "recordmill-test-key", "recordmill-test-secret"


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((HOST, 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def wait_until(condition, what, seconds=120):
    """Return the first true result of `condition`. A refused connection counts as false."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            if result := condition():
                return result
        time.sleep(0.05)
    raise TimeoutError(f"Gave up waiting for {what}.")


def fetch_json(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        url, timeout=30
    ) as reply:
        return json.load(reply)


def listens(port):
    with socket.create_connection((HOST, port)):
        return True


@contextlib.contextmanager
def running(command, log, **options):
    with log.open("ab") as file:
        process = subprocess.Popen(
            [*map(str, command)], stdout=file, stderr=file, start_new_session=True, **options
        )
    try:
        yield process
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def s3_environment(port):
    return {
        "AWS_ENDPOINT_URL": f"http://{HOST}:{port}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }


@contextlib.contextmanager
def seaweedfs(folder):
    """Yield the port of an S3 server that checks signatures."""
    names = [f"{s}.port{end}" for s in ("s3", "master", "volume", "filer") for end in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    credentials = [{"accessKey": KEY, "secretKey": SECRET}]
    users = {"identities": [{"name": "test", "credentials": credentials, "actions": ["Admin"]}]}
    (folder / "users.json").write_text(json.dumps(users))
    options = {
        **ports,
        "ip": HOST,
        "dir": folder,
        "s3.config": folder / "users.json",
        "s3.port.iceberg": 0,
        "volume.max": 1000,
        "volume.minFreeSpace": 0,
        "master.volumeSizeLimitMB": 1024,
        "master.raftHashicorp": "true",  # It elects itself in a second, not in fifteen.
    }
    command = [installing.seaweedfs(), "server", "-s3", *(f"-{k}={v}" for k, v in options.items())]
    with running(command, folder / "log", cwd=folder):
        wait_until(lambda: listens(ports["s3.port"]), "SeaweedFS")
        assign = f"http://{HOST}:{ports['master.port']}/dir/assign"
        wait_until(lambda: "fid" in fetch_json(assign), "a volume of SeaweedFS")
        yield ports["s3.port"]


@contextlib.contextmanager
def gcs_emulator(folder):
    """Yield the port of a server of Cloud Storage's JSON API."""
    program = installing.python_with("gcs").with_name("gcp-storage-emulator")
    (port,) = free_ports(1)
    command = [program, "start", f"--host={HOST}", f"--port={port}", "--in-memory", "--quiet"]
    with running(command, folder / "log", cwd=folder):
        wait_until(lambda: listens(port), "the emulator of Cloud Storage")
        yield port
