"""Beam's runners on loopback, with SDK workers that have nothing but the wheel."""

import contextlib
import os
from pathlib import Path

import psutil

import installing
from servers import HOST, fetch_json, free_ports, listens, running, wait_until

# Short jobs on few cores are over before Java's optimizing compiler would pay off.
_JAVA = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Djava.net.preferIPv4Stack=true"]
_OPENED = "java.lang java.lang.invoke java.net java.nio java.util sun.nio.ch".split()  # noqa: SIM905
_JAVA += [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in _OPENED]


class Workers:
    """A pool that starts an SDK worker in a new process whenever a runner asks for one."""

    def __init__(self, stack, folder, python, environment):
        (port,) = free_ports(1)
        environment = {**environment, "PATH": f"{python.parent}:{os.defpath}"}
        command = [python, "-I", Path(__file__).with_name("worker_pool.py"), f"{HOST}:{port}"]
        self._pool = stack.enter_context(
            running(command, folder / "workers.log", env=environment, cwd=folder)
        )
        wait_until(lambda: listens(port), "the pool of workers")
        self.arguments = ["--environment_type=EXTERNAL", f"--environment_config={HOST}:{port}"]

    def processes(self):
        children = psutil.Process(self._pool.pid).children()
        return [child for child in children if child.status() != psutil.STATUS_ZOMBIE]


class Flink:
    """A standalone cluster: a JobManager and two TaskManagers, with a slot each."""

    def __init__(self, stack, folder):
        jar = installing.job_server("flink", "org.apache.beam.runners.flink.FlinkJobServerDriver")
        self._stack, self._folder, self._jar = stack, folder, jar
        rest, rpc = free_ports(2)
        self._url = f"http://{HOST}:{rest}"
        hosts = "jobmanager.rpc.address jobmanager.bind-host rest.address rest.bind-address"
        settings = {
            **dict.fromkeys(f"{hosts} taskmanager.host taskmanager.bind-host".split(), HOST),
            "jobmanager.rpc.port": rpc,
            "rest.port": rest,
            "io.tmp.dirs": folder,
            "heartbeat.interval": "1s",
            "heartbeat.timeout": "5min",  # A refused connection still shows a death at once.
            # A TaskManager is sent all its tasks together, and few cores take long to accept them.
            "pekko.ask.timeout": "5min",
            # After this, a job that lacks a slot spends its retries, and does not wait for one.
            "resourcemanager.standalone.start-up-time": "1h",
            "metrics.fetcher.update-interval": "500ms",
            "taskmanager.cpu.cores": 1,
            "taskmanager.numberOfTaskSlots": 1,
            "taskmanager.memory.task.heap.size": "1g",
            "taskmanager.memory.task.off-heap.size": "256m",
            "taskmanager.memory.managed.size": "512m",
            "taskmanager.memory.network.min": "512m",
            "taskmanager.memory.network.max": "512m",
            "taskmanager.memory.framework.heap.size": "128m",
            "taskmanager.memory.framework.off-heap.size": "256m",
            "taskmanager.memory.jvm-metaspace.size": "256m",
            "taskmanager.memory.jvm-overhead.min": "256m",
            "taskmanager.memory.jvm-overhead.max": "256m",
        }
        (folder / "config.yaml").write_text("".join(f"{k}: {v}\n" for k, v in settings.items()))
        self._start("entrypoint.StandaloneSessionClusterEntrypoint", "jobmanager")
        self.task_managers = [self._start_task_manager() for _ in range(2)]
        wait_until(lambda: self.get("overview")["slots-available"] == 2, "Flink's slots")
        self.arguments = [
            "--runner=FlinkRunner",
            f"--flink_master={HOST}:{rest}",
            f"--flink_job_server_jar={jar}",
            f"--files_to_stage={jar}",  # The cluster has all the rest.
            *(f"--job_server_jvm_properties={option}" for option in _JAVA),
            "--parallelism=2",
        ]

    def get(self, path):
        return fetch_json(f"{self._url}/{path}")

    def newest_job(self):
        return max(self.get("jobs/overview")["jobs"], key=lambda job: job["start-time"])

    def kill_a_task_manager(self):
        """Kill one, and start another, as a cluster's manager would."""
        self.task_managers.pop(0).kill()
        self.task_managers.append(self._start_task_manager())

    def _start_task_manager(self):
        return self._start("taskexecutor.TaskManagerRunner", "taskmanagers")

    def _start(self, main, log):
        command = ["java", *_JAVA, "-Xmx3g", "-cp", self._jar, f"org.apache.flink.runtime.{main}"]
        command += ["--configDir", self._folder]
        return self._stack.enter_context(running(command, self._folder / f"{log}.log"))


@contextlib.contextmanager
def spark(folder):
    """Yield the arguments for a job server that has Spark in its own process."""
    jar = installing.job_server("spark", "org.apache.beam.runners.spark.SparkJobServerDriver")
    job, artifacts = free_ports(2)
    settings = {"ui.enabled": "false", "driver.host": HOST, "local.dir": folder}
    command = ["java", *_JAVA, *(f"-Dspark.{k}={v}" for k, v in settings.items()), "-jar", jar]
    command += [f"--job-host={HOST}", f"--job-port={job}", f"--artifact-port={artifacts}"]
    command += ["--expansion-port=0", f"--artifacts-dir={folder}", "--spark-master-url=local[2]"]
    with running(command, folder / "spark.log", env=os.environ | {"SPARK_LOCAL_IP": HOST}):
        wait_until(lambda: listens(job), "Spark's job server")
        yield ["--runner=SparkRunner", f"--job_endpoint={HOST}:{job}"]


@contextlib.contextmanager
def prism(folder):
    """Yield the arguments for a Prism server."""
    (port,) = free_ports(1)
    command = [installing.prism(), f"-job_port={port}", "-serve_http=false"]
    with running(command, folder / "prism.log"):
        wait_until(lambda: listens(port), "Prism")
        yield ["--runner=PrismRunner", f"--job_endpoint={HOST}:{port}"]
