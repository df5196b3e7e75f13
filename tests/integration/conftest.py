import json
import os

import boto3
import pytest
from google.cloud import storage as gcs
from playwright.sync_api import sync_playwright

import installing
import servers
from proxy import Proxy
from recordmill.cli.main import main
from recordmill.storage import files


class Bucket:
    """A new bucket, as the service's own client sees it."""

    def __init__(self, scheme, port):
        self.scheme, self.port, self.name = scheme, port, f"test-{os.urandom(6).hex()}"
        self.url = f"{scheme}://{self.name}"
        if scheme == "s3":
            self.client = boto3.Session().client("s3")
            self.client.create_bucket(Bucket=self.name)
        else:
            self.client = gcs.Client(project="test").create_bucket(self.name)

    def put(self, objects, prefix=""):
        def put(key):
            data = objects[key].encode() if isinstance(objects[key], str) else objects[key]
            if self.scheme == "s3":
                self.client.put_object(Bucket=self.name, Key=prefix + key, Body=data)
            else:
                self.client.blob(prefix + key).upload_from_string(data)

        list(files.in_threads(put, objects, 8))
        return f"{self.url}/{prefix}".rstrip("/")

    def upload(self, folder, prefix):
        found = (path for path in folder.rglob("*") if path.is_file())
        return self.put({str(p.relative_to(folder)): p.read_bytes() for p in found}, f"{prefix}/")

    def keys(self, prefix=""):
        if self.scheme == "gs":
            return sorted(blob.name for blob in self.client.list_blobs(prefix=prefix))
        pages = self.client.get_paginator("list_objects_v2").paginate(
            Bucket=self.name, Prefix=prefix
        )
        return sorted(each["Key"] for page in pages for each in page.get("Contents", ()))

    def get(self, key):
        if self.scheme == "gs":
            return self.client.blob(key).download_as_bytes()
        return self.client.get_object(Bucket=self.name, Key=key)["Body"].read()

    def shard_bytes(self, version):
        keys = (key for key in self.keys(f"{version}/") if ".tfrecord" in key)
        return {key.rpartition("/")[2]: self.get(key) for key in keys}


def environment_for(scheme, port):
    gs = {"STORAGE_EMULATOR_HOST": f"http://{servers.HOST}:{port}"}
    return servers.s3_environment(port) if scheme == "s3" else gs


def pytest_collection_modifyitems(items):
    # These take as long as all the others, which a second process runs meanwhile.
    items.sort(key=lambda item: item.path.name != "test_runners.py")


def check_programs(test_ids):
    files = {os.path.basename(each.partition("::")[0]) for each in test_ids}
    if missing := installing.missing_programs(files):
        raise pytest.UsageError(
            "\n  ".join(["No test was run, as these programs are not on the PATH:", *missing])
            + "\nInstall them, or leave out their tests with --ignore tests/integration/FILE."
        )


def pytest_collection_finish(session):
    if not hasattr(session.config, "workerinput"):  # A worker's error would read as a crash.
        check_programs(item.nodeid for item in session.items)


def pytest_xdist_node_collection_finished(ids):
    check_programs(ids)


@pytest.fixture(scope="session", autouse=True)
def no_credentials_of_the_user():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_"))]:
            patch.delenv(name)
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("no_proxy", f"{servers.HOST},localhost")
        yield


@pytest.fixture(scope="session")
def s3_port(tmp_path_factory):
    with servers.seaweedfs(tmp_path_factory.mktemp("s3")) as port:
        yield port


@pytest.fixture(scope="session")
def gs_port(tmp_path_factory):
    with servers.gcs_emulator(tmp_path_factory.mktemp("gs")) as port:
        yield port


@pytest.fixture(scope="module")
def browser(request):
    """Chromium or, as a parameter, Firefox. Neither has a network."""
    offline = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        if getattr(request, "param", None) == "firefox":
            yield playwright.firefox.launch(
                channel="moz-firefox",
                executable_path=installing.firefox(),
                firefox_user_prefs={"network.dns.disabled": True},
            )
        else:
            yield playwright.chromium.launch(executable_path=installing.chromium(), args=offline)


@pytest.fixture
def command(capsys):
    """Runs a command, and returns its JSON or, if it is to fail, what it says."""

    def command(name, *arguments, status=0):
        assert main([name, "--json", *map(str, arguments)]) == status, capsys.readouterr().err
        out, err = capsys.readouterr()
        return err if status else json.loads(out)

    return command


@pytest.fixture
def connect(monkeypatch):
    """Points this process, and those that it starts, at a server."""

    def connect(scheme, port):
        for name, value in environment_for(scheme, port).items():
            monkeypatch.setenv(name, value)
        files._connect.cache_clear()
        return port

    return connect


@pytest.fixture
def s3(connect, s3_port):
    return Bucket("s3", connect("s3", s3_port))


@pytest.fixture
def gs(connect, gs_port):
    return Bucket("gs", connect("gs", gs_port))


@pytest.fixture(params=["s3", "gs"])
def bucket(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def proxy(bucket, connect):
    """Stands between Recordmill and the bucket. The bucket's own client goes round it."""
    with Proxy(bucket.port) as proxy:
        connect(bucket.scheme, proxy.port)
        yield proxy
