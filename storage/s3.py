"""A bucket of Amazon S3, or of any server that speaks its protocol."""

import base64
import contextlib
import datetime
import email.utils
import errno
import hashlib
from collections.abc import Iterator, Sequence
from typing import IO, Any

import boto3
import botocore.session
from botocore import exceptions
from botocore.config import Config

from recordmill.errors import RunError
from recordmill.storage.base import Entry, not_found
from recordmill.storage.objects import object_entry
from recordmill.storage.s3_retries import Retries
from recordmill.storage.s3_shortcut import Shortcut
from recordmill.text import printable

_CONNECTIONS = 128
_SINGLE_UPLOAD_BYTES = 256 * 2**20
_DELETED_AT_ONCE = 1000
_CUT_SHORT = (
    exceptions.IncompleteReadError,
    exceptions.ResponseStreamingError,
    exceptions.ReadTimeoutError,
    exceptions.FlexibleChecksumError,
)
_CREDENTIALS = "Check AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
_BAD_CREDENTIALS = ("InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken")


class S3Bucket:
    """Implements `Bucket`, which documents each method."""

    def __init__(self, name: str) -> None:
        self._name = name
        with self._errors(""):
            core = botocore.session.get_session()
            parsers = core.get_component("response_parser_factory")
            parsers.set_parser_defaults(timestamp_parser=_timestamp)
            self._retries = Retries(core.get_config_variable("max_attempts"))
            retries = {"mode": "standard", "total_max_attempts": 1}  # Any more are left to ours.
            config = Config(retries=retries, max_pool_connections=_CONNECTIONS, connect_timeout=10)
            session = boto3.Session(botocore_session=core)
            self._client = session.client("s3", config=config)
        self._client.meta.events.register("needs-retry.s3", self._retries.pause_after)
        if not name.endswith("--x-s3"):  # Amazon's directory buckets take no MD5.
            self._client.meta.events.register("before-sign.s3.DeleteObjects", _use_content_md5)
        self._shortcut = Shortcut(name, session, self._client)

    def head(self, key: str) -> Entry | None:
        with self._errors(key):
            try:
                found = self._client.head_object(Bucket=self._name, Key=key)
                return _entry(key, found["ContentLength"], found)
            except exceptions.ClientError as error:
                if _status(error) == 404:
                    return None
                if _status(error) not in (400, 403):
                    raise
        # A reply to HEAD gives no cause, and is 403 for a missing key if listing is restricted.
        first = next(self.list(key, deep=True, page=1), None)
        return first if first and first.name == key else None

    def list(self, prefix: str, *, deep: bool = False, page: int = 1000) -> Iterator[Entry]:
        asked = {"Bucket": self._name, "Prefix": prefix, "MaxKeys": page}
        asked |= {} if deep else {"Delimiter": "/"}
        with self._errors(prefix):
            for found in self._client.get_paginator("list_objects_v2").paginate(**asked):
                yield from (_entry(it["Key"], it["Size"], it) for it in found.get("Contents", ()))
                yield from (Entry(it["Prefix"], "folder") for it in found.get("CommonPrefixes", ()))

    def get(self, key: str, start: int, size: int | None) -> bytes:
        return self._shortcut.get(key, start, size, self._get)

    def put(self, key: str, file: IO[bytes], size: int) -> None:
        with self._errors(key):
            if size <= _SINGLE_UPLOAD_BYTES:
                self._client.put_object(Bucket=self._name, Key=key, Body=file)
            else:
                self._client.upload_fileobj(file, self._name, key)

    def put_if_absent(self, key: str, data: bytes) -> None:
        with self._errors(key):
            for left in self._retries.tries():
                try:
                    self._client.put_object(Bucket=self._name, Key=key, Body=data, IfNoneMatch="*")
                    return
                except exceptions.ClientError as error:
                    if _status(error) == 412:
                        return
                    if _status(error) != 409 or not left:  # 409: a rival's write is under way.
                        raise

    def copy(self, source: str, target: str) -> None:
        original = {"Bucket": self._name, "Key": source}
        with self._errors(source):
            try:
                self._client.copy_object(CopySource=original, Bucket=self._name, Key=target)
            except exceptions.ClientError as error:
                if _status(error) != 400:
                    raise
                # In parts, as over 5 GB it must be.
                self._client.copy(original, self._name, target)

    def delete(self, keys: Sequence[str]) -> None:
        for start in range(0, len(keys), _DELETED_AT_ONCE):
            some = [{"Key": key} for key in keys[start : start + _DELETED_AT_ONCE]]
            with self._errors(keys[start]):
                reply = self._client.delete_objects(
                    Bucket=self._name, Delete={"Objects": some, "Quiet": True}
                )
            for failure in reply.get("Errors", ()):  # The reply as a whole says 200.
                with self._errors(failure["Key"]):
                    self._client.delete_object(Bucket=self._name, Key=failure["Key"])

    def _get(self, key: str, start: int, size: int | None) -> bytes:
        end = "" if size is None else start + size - 1
        span = {"Range": f"bytes={start}-{end}"} if start or size else {}
        with self._errors(key):
            for left in self._retries.tries():
                try:
                    body = self._client.get_object(Bucket=self._name, Key=key, **span)["Body"]
                except exceptions.ClientError as error:
                    if _status(error) == 416:  # The range starts past the end.
                        return b""
                    raise
                # botocore's own retries end with the headers.
                retried = _CUT_SHORT if left else ()
                with contextlib.suppress(*retried), contextlib.closing(body):
                    return bytes(body.read())
        raise AssertionError("The last try returns or raises.")

    @contextlib.contextmanager
    def _errors(self, key: str) -> Iterator[None]:
        """Translate errors, and drop their causes, which can quote a request."""
        path = f"s3://{self._name}/{key}"
        try:
            yield
        except exceptions.ClientError as error:
            reply = error.response.get("Error", {})
            code, said = reply.get("Code"), printable(reply.get("Message") or "").rstrip(".")
            if code in ("NoSuchKey", "404"):
                raise not_found(path) from None
            if code in ("AccessDenied", "InvalidObjectState"):
                raise PermissionError(errno.EACCES, said or code, path) from None
            if code == "NoSuchBucket":
                raise RunError(f"The bucket s3://{self._name} does not exist.") from None
            if code in _BAD_CREDENTIALS:
                raise RunError(f"S3 refused the credentials ({code}). {_CREDENTIALS}") from None
            raise RunError(f"{printable(path)}: S3 answered {code}: {said}.") from None
        except (exceptions.NoCredentialsError, exceptions.PartialCredentialsError):
            raise RunError(f"Found no credentials for s3://{self._name}. {_CREDENTIALS}") from None
        except exceptions.BotoCoreError as error:
            raise RunError(f"{printable(path)}: {' '.join(str(error).split())}") from None


def _use_content_md5(request: Any, **_: Any) -> None:
    """Swap boto3's CRC32 for the older checksum, which Amazon accepts and other servers require."""
    for name in "x-amz-checksum-crc32", "x-amz-sdk-checksum-algorithm", "Content-MD5":
        del request.headers[name]
    digest = hashlib.md5(request.body, usedforsecurity=False).digest()
    request.headers["Content-MD5"] = base64.b64encode(digest).decode()


def _status(error: Any) -> int | None:
    status: int | None = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return status


def _entry(key: str, size: int, found: dict[str, Any]) -> Entry:
    return object_entry(key, size, found["LastModified"], found["ETag"].strip('"'))


def _timestamp(text: str) -> datetime.datetime:
    """botocore's own parser takes half of the time of a listing."""
    if text[:1].isdigit():
        return datetime.datetime.fromisoformat(text)
    return email.utils.parsedate_to_datetime(text)
