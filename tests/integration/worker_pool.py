"""Beam's pool of SDK worker processes. Its own `main` would listen on every interface."""

import collections
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
from apache_beam.portability.api import beam_fn_api_pb2_grpc
from apache_beam.runners.worker.worker_pool_main import BeamFnExternalWorkerPoolServicer


class Pools:
    """A pool for each caller, as on a cluster: two TaskManagers give their workers the same ids."""

    def __init__(self):
        self._pools = collections.defaultdict(lambda: BeamFnExternalWorkerPoolServicer(True))

    def StartWorker(self, request, context):
        return self._pools[context.peer()].StartWorker(request, context)

    def StopWorker(self, request, context):
        return self._pools[context.peer()].StopWorker(request, context)


if __name__ == "__main__":
    server = grpc.server(ThreadPoolExecutor())
    server.add_insecure_port(sys.argv[1])
    beam_fn_api_pb2_grpc.add_BeamFnExternalWorkerPoolServicer_to_server(Pools(), server)
    server.start()
    server.wait_for_termination()
