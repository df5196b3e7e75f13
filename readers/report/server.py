"""`view`: the report's page, with every example, served from the shards as it is asked for."""

import functools
import hmac
import logging
import re
import secrets
import socket
import threading
from collections.abc import Callable, Sequence
from typing import Annotated, Any, NamedTuple, TypeVar

import flask
import msgspec
import numpy as np
import werkzeug.serving

from recordmill.errors import RecordmillError, UsageError
from recordmill.readers.history import follow
from recordmill.readers.report.catalog import Query
from recordmill.readers.report.editing import Change, CorrectionsFile
from recordmill.readers.report.items import Room, media_type, picture_file
from recordmill.readers.report.originals import source_pixels
from recordmill.readers.report.page import Page
from recordmill.schemas.settings import Filled
from recordmill.store.corrections import MAX_BYTES, corrections_in_use
from recordmill.store.versions import Version, all_versions

T = TypeVar("T")

_LOOPBACK = {"127.0.0.1", "localhost", "[::1]"}
_SMALL, _LARGE = Room(400, 60_000), Room(1600, 2**26)
_IN_THE_GRID = 40
_HEADERS = {
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class _Range(msgspec.Struct):
    start: Annotated[int, msgspec.Meta(ge=0)] = 0
    count: Annotated[int, msgspec.Meta(ge=0, le=10_000)] = 0
    stamp: str = ""
    """The page changes it with each filter, so that marks do not shift its pages meanwhile."""


class Viewer(NamedTuple):
    """A server that is listening, and the address that opens its page."""

    server: werkzeug.serving.BaseWSGIServer
    address: str


def listen(page: Page, port: int, corrections: str | None) -> Viewer:
    """Start listening on loopback. The server answers once its `serve_forever` is called."""
    token, app = secrets.token_urlsafe(24), flask.Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = MAX_BYTES
    app.before_request(functools.partial(_admit, token))
    app.after_request(lambda response: response.headers.update(_HEADERS) or response)
    for error in RecordmillError, msgspec.MsgspecError, OSError:
        app.register_error_handler(error, lambda it: _json({"error": str(it)}, 400))
    for rule, method, view in _Views(page, corrections).routes():
        app.add_url_rule(f"/{token}/{rule}", rule + method, view, methods=[method])
    logging.getLogger("werkzeug").setLevel(logging.ERROR)  # Its log of requests has the token.
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError) as error:
        raise UsageError(f"--port {port}: {error}. Leave it out to take a free one.") from None
    with listener:
        server = werkzeug.serving.make_server("127.0.0.1", port, app, True, fd=listener.fileno())
        port = listener.getsockname()[1]
    threading.Thread(target=page.compare, daemon=True).start()
    return Viewer(server, f"http://127.0.0.1:{port}/{token}/")


def _admit(token: str) -> None:
    """Another site, or one whose name leads here, must get nothing. A tunnel may have any port."""
    request = flask.request
    given = request.path.split("/")[1].encode(errors="replace")
    is_own = re.sub(r":\d+$", "", request.host) in _LOOPBACK and request.origin in (
        None,
        f"http://{request.host}",
    )
    if not (is_own and hmac.compare_digest(given, token.encode())):
        flask.abort(403, "Open the address that `recordmill view` printed.")


class _Views:
    def __init__(self, page: Page, corrections: str | None) -> None:
        self._page, self._catalog, self._items = page, page.catalog, page.items
        self._file = CorrectionsFile(self._versions()[0], page.output, corrections)
        self._found = functools.lru_cache(4)(
            lambda query, _: self._catalog.find(query, self._file.rows())
        )

    def routes(self) -> list[tuple[str, str, Callable[..., Any]]]:
        return [
            ("", "GET", self._html),
            ("overview", "GET", lambda: _json(self._page.overview())),
            (
                "counts",
                "GET",
                lambda: _json(self._catalog.counts(_arguments(Query), self._file.rows())),
            ),
            ("examples", "GET", self._examples),
            ("examples/<int:id_>", "GET", self._example),
            ("examples/<int:id_>/history", "GET", self._history),
            ("examples/<int:id_>/<name>", "GET", self._media),
            ("corrections", "GET", self._corrections),
            ("corrections", "POST", self._correct),
        ]

    def _html(self) -> str:
        file, applied = self._file.path, corrections_in_use(self._versions()[0])
        command = self._page.command(self._page.output, file)
        return self._page.html({"file": file, "command": command, "applied": applied})

    def _versions(self) -> Sequence[Version]:
        version, output = self._page.version, self._page.output
        return [version] if output == version.path else all_versions(output)

    def _examples(self) -> flask.Response:
        part, query = _arguments(_Range), _arguments(Query)
        if query.like is not None:
            self._check(query.like)
        found = self._found(query, part.stamp)
        items = self._items.described(found[part.start : part.start + part.count], _IN_THE_GRID)
        return _json({"total": len(found), "items": items})

    def _example(self, id_: int) -> flask.Response:
        return _json(
            self._items.described(np.array([self._check(id_)]), len(self._items.columns), 100_000)[
                0
            ]
        )

    def _history(self, id_: int) -> flask.Response:
        key = str(self._catalog.source_keys[self._check(id_)])
        found = follow(self._page.output, self._versions(), {key}, set(), self._page.version)
        return _json(found.versions)

    def _media(self, id_: int, name: str) -> werkzeug.Response:
        room, file = _LARGE if "large" in flask.request.args else _SMALL, None
        if name in self._items.media:
            file = self._items.file(self._check(id_), name, room)
        elif (
            name == "source"
            and (pixels := source_pixels(self._catalog.reader, self._check(id_))) is not None
        ):
            file = picture_file(pixels, _LARGE)
        if file is None:
            return flask.Response(status=204)
        response = flask.Response(
            file, headers={"Cache-Control": "private, max-age=600"}, mimetype=media_type(file)
        )
        # A player can seek only in what it can ask for in parts.
        return response.make_conditional(flask.request, True, len(file))

    def _corrections(self) -> flask.Response:
        return _json(list(self._file.rows().values()))

    def _correct(self) -> flask.Response:
        if not flask.request.is_json:  # No form of another site can send that.
            flask.abort(415)
        self._file.change(msgspec.json.decode(flask.request.data, type=dict[Filled, Change]))
        return self._corrections()

    def _check(self, id_: int) -> int:
        return id_ if 0 <= id_ < len(self._catalog) else flask.abort(404)


def _arguments(kind: type[T]) -> T:
    return msgspec.convert(flask.request.args.to_dict(), kind, strict=False)


def _json(value: object, status: int = 200) -> flask.Response:
    return flask.Response(
        msgspec.json.encode(value), status, {"Cache-Control": "no-store"}, "application/json"
    )
