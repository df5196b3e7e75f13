"""A bucket of Google Cloud Storage."""

import contextlib
import errno
import io
import os
from collections.abc import Iterator, Sequence
from typing import IO, Any

import requests
import urllib3
from google.api_core import exceptions
from google.auth.exceptions import DefaultCredentialsError, GoogleAuthError
from google.cloud import storage
from google.cloud.storage.exceptions import DataCorruption, InvalidResponse
from google.cloud.storage.retry import DEFAULT_RETRY

from recordmill.errors import RunError
from recordmill.storage.base import Entry, in_threads, not_found
from recordmill.storage.objects import PATIENCE_SECONDS, REQUESTS, object_entry
from recordmill.text import printable

# By default some writes are not retried. Ours can be, as a second try writes the same bytes.
_RETRY = DEFAULT_RETRY.with_delay(initial=0.2, maximum=16).with_timeout(PATIENCE_SECONDS)
_CONNECTIONS = 128
# A request has a minute to be sent, and the default of 100 MiB needs a fast line for that.
_CHUNK_BYTES = 8 * 2**20
_LISTED = "items(name,size,updated,generation,crc32c),prefixes,nextPageToken"
_FAULTS = (
    exceptions.GoogleAPIError,
    GoogleAuthError,
    DataCorruption,
    InvalidResponse,
    requests.RequestException,
    urllib3.exceptions.HTTPError,
)


class GcsBucket:
    """Implements `Bucket`, which documents each method."""

    def __init__(self, name: str) -> None:
        self._name = name
        with self._errors(""):
            self._client = storage.Client(project=None)
            self._bucket = self._client.bucket(name)
            for scheme in "http://", "https://":  # Ten connections by default.
                adapter = self._client._http.get_adapter(scheme)
                adapter.init_poolmanager(1, _CONNECTIONS)

    def head(self, key: str) -> Entry | None:
        with self._errors(key):
            blob = self._bucket.get_blob(key, retry=_RETRY)
        return _entry(blob) if blob else None

    def list(self, prefix: str, *, deep: bool = False, page: int = 1000) -> Iterator[Entry]:
        with self._errors(prefix):
            asked = {"delimiter": None if deep else "/", "page_size": page, "fields": _LISTED}
            found = self._client.list_blobs(self._bucket, prefix=prefix, retry=_RETRY, **asked)
            try:
                yield from map(_entry, found)
            except exceptions.NotFound:
                raise RunError(f"The bucket gs://{self._name} does not exist.") from None
            yield from (Entry(name, "folder") for name in sorted(found.prefixes))

    def get(self, key: str, start: int, size: int | None) -> bytes:
        span = {"start": start, "end": size and start + size - 1} if start or size else {}
        with self._errors(key), contextlib.suppress(exceptions.RequestRangeNotSatisfiable):
            # Unless it is raw, an object with Content-Encoding: gzip comes unpacked, and whole.
            blob = self._bucket.blob(key)
            return bytes(blob.download_as_bytes(raw_download=True, retry=_RETRY, **span))
        return b""

    def put(self, key: str, file: IO[bytes], size: int) -> None:
        with self._errors(key):
            blob = self._bucket.blob(key, chunk_size=_CHUNK_BYTES)
            blob.upload_from_file(file, size=size, retry=_RETRY)

    def put_if_absent(self, key: str, data: bytes) -> None:
        with self._errors(key), contextlib.suppress(exceptions.PreconditionFailed):
            self._bucket.blob(key).upload_from_file(
                io.BytesIO(data), size=len(data), if_generation_match=0, retry=_RETRY
            )

    def copy(self, source: str, target: str) -> None:
        original, copy = self._bucket.blob(source), self._bucket.blob(target)
        with self._errors(source):
            token = copy.rewrite(original, retry=_RETRY)[0]
            while token:
                token = copy.rewrite(original, token, retry=_RETRY)[0]

    def delete(self, keys: Sequence[str]) -> None:
        def delete(key: str) -> None:
            with self._errors(key), contextlib.suppress(exceptions.NotFound):
                self._bucket.delete_blob(key, retry=_RETRY)

        list(in_threads(delete, keys, REQUESTS))

    @contextlib.contextmanager
    def _errors(self, key: str) -> Iterator[None]:
        """Translate errors, and drop their causes, which can quote a request."""
        path = f"gs://{self._name}/{key}"
        try:
            yield
        except exceptions.NotFound:
            raise not_found(path) from None
        except DefaultCredentialsError:
            raise RunError(
                f"Found no credentials for gs://{self._name}. Run `gcloud auth "
                "application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS."
            ) from None
        except _FAULTS as error:
            # A quota or a closed account is a 403 too, but names no permission.
            if isinstance(error, exceptions.Forbidden) and "storage.objects." in str(error):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path) from None
            raise RunError(
                f"{printable(path)}: {printable(' '.join(str(error).split()))}"
            ) from None


def _entry(blob: Any) -> Entry:
    return object_entry(blob.name, blob.size, blob.updated, f"{blob.generation} {blob.crc32c}")
