"""Everything that Recordmill takes from Beam beyond its public interface.

The tests run on both ends of the range of Beam's versions that pyproject.toml allows. Importing
this module does not import Beam.
"""

import contextlib
import functools
import logging
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection
from typing import Any

CONNECTOR_MODULES = [
    *(
        f"apache_beam.io.{name}"
        for name in ("aws.s3filesystem", "gcp.gcsfilesystem", "gcp.bigquery")
    ),
    "bson",
]
"""Where it can, Beam imports these and their services' libraries, which takes up to seconds."""


class Stateless:
    """A base for a DoFn that has neither state nor timers, and whose results vary in type."""

    def __dir__(self) -> list[str]:
        # Beam searches every listed method for state and timers, eight times a step. Listing
        # only those that can have any takes half a second off each job.
        return ["process", "start_bundle", "finish_bundle"]

    def default_type_hints(self) -> Any:
        # Beam would work out from `process`, five times a step, that it can yield anything.
        return _yields_anything()


class UncheckedByBeam:
    """A base for a PTransform whose annotations are not of one PCollection. Beam would warn."""

    def default_type_hints(self) -> Any:
        from apache_beam.typehints.decorators import IOTypeHints

        return IOTypeHints.empty()


def remembering_options(arguments: list[str]) -> Any:
    """Return PipelineOptions that parse the flags once, and not for each of hundreds of views."""
    from apache_beam.options.pipeline_options import PipelineOptions

    class Remembering(PipelineOptions):
        def view_as(self, cls: type) -> Any:
            views = self.__dict__.setdefault("_views", {})
            if cls not in views:
                views[cls] = super().view_as(cls)
            return views[cls]

    return Remembering(arguments, save_main_session=False)


def local_runner(workers: Sequence[Connection] = ()) -> Any:
    """Return FnApiRunner by name: DirectRunner would first try to download another runner.

    It runs steps in threads or, given pipes to processes, in those. Each is sent the arguments
    for `serve_runner`.
    """
    from apache_beam.portability import python_urns
    from apache_beam.runners.portability.fn_api_runner import (
        FnApiRunner,
        fn_runner,
        worker_handlers,
    )
    from apache_beam.transforms.environments import SubprocessSDKEnvironment

    # It warns that in-memory workers share a thread, though each has its own.
    logging.getLogger(fn_runner.__name__).setLevel(logging.ERROR)
    # To cache a side input, Beam weighs every object in it, which takes longer than loading it.
    worker_handlers.STATE_CACHE_SIZE_MB = 0
    if not workers:
        _stop_sampling()
        return FnApiRunner()
    waiting = iter(workers)

    # Beam's own handler starts a new Python, which spends seconds on imports.
    @worker_handlers.WorkerHandler.register_environment(python_urns.SUBPROCESS_SDK, bytes)
    class Started(worker_handlers.GrpcWorkerHandler):
        def __init__(self, _: bytes, *arguments: Any) -> None:
            super().__init__(*arguments)

        def start_worker(self) -> None:
            next(waiting).send((self.control_address, self.worker_id))

        def stop_worker(self) -> None:
            pass

    return FnApiRunner(SubprocessSDKEnvironment.from_command_string("started"))


def serve_runner(address: str, worker_id: str) -> None:
    """Run the steps that a local runner asks for, until its job ends."""
    from apache_beam.runners.worker.sdk_worker import SdkHarness

    _stop_sampling()
    SdkHarness(address, worker_id=worker_id).run()


def stop_counting() -> None:
    """Keep this process and its forks from reporting metrics, which slows a small job."""
    from apache_beam.runners.worker.bundle_processor import BundleProcessor

    BundleProcessor.monitoring_infos = lambda self: []


def has_dataflow() -> bool:
    """Whether the libraries that DataflowRunner needs are installed."""
    try:
        from apache_beam.runners.dataflow.internal import apiclient  # noqa: F401
    except ImportError:
        return False
    return True


@contextlib.contextmanager
def loopback_only() -> Iterator[None]:
    """Bind the gRPC servers that start in this block to localhost, in place of every address.

    Beam has no option for it. Its servers ask for no password, and unpickle what they are sent.
    """
    import grpc

    make_server = grpc.server

    def make_local_server(*arguments: Any, **options: Any) -> Any:
        server = make_server(*arguments, **options)
        bind = server.add_insecure_port
        server.add_insecure_port = lambda address: bind(address.replace("[::]:", "localhost:"))
        return server

    grpc.server = make_local_server
    try:
        yield
    finally:
        grpc.server = make_server


@functools.cache
def _yields_anything() -> Any:
    from apache_beam import typehints
    from apache_beam.typehints.decorators import IOTypeHints

    return IOTypeHints.empty().with_output_types(typehints.Any)


@functools.cache
def _stop_sampling() -> None:
    """Keep this process's workers from timing their steps, which nothing reads.

    The thread that does it sleeps for up to 200 ms at a time, and each stage waits for it to wake.
    """
    from apache_beam.runners.worker import statesampler

    class Unsampled(statesampler.StateSampler):
        def start(self) -> None:
            statesampler.set_current_tracker(self)  # Counters find their step through it.

        def stop_if_still_running(self) -> None:
            statesampler.set_current_tracker(None)

    statesampler.StateSampler = Unsampled
