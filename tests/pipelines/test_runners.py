import ipaddress
import pickle

import psutil
import pytest
from apache_beam.metrics import MetricsFilter

import recordmill
from job_support import launching_by
from recordmill import DataError, RunError, UsageError
from recordmill.cli.main import main
from recordmill.features import image
from recordmill.pipelines import building
from recordmill.pipelines.api import make_recipe
from recordmill.pipelines.cluster import failure_in
from recordmill.pipelines.job import plan_job
from recordmill.pipelines.runners import runner_of
from recordmill.pipelines.running import make_graph
from recordmill.storage.files import absolute, storage_for
from recordmill.transforms import stages
from support import rows, write


@pytest.mark.parametrize(
    ("arguments", "name", "elsewhere"),
    [
        ("", "", False),
        ("--runner DirectRunner", "", False),
        ("--runner=FlinkRunner", "flink", False),
        ("--runner=FlinkRunner --environment_type=DOCKER", "flink", True),
        ("--runner=flink --flink_master localhost:8081", "flink", True),
        ("--runner=FlinkRunner --flink_master=a:1 --environment_type=LOOPBACK", "flink", False),
        ("--runner=SparkRunner --spark_master_url=local[4]", "spark", False),
        ("--runner=SparkRunner --spark_master_url=spark://a:7077", "spark", True),
        ("--runner=PrismRunner", "prism", False),
        ("--runner=PortableRunner --job_endpoint=a:1", "portable", True),
        ("--runner=apache_beam.runners.DataflowRunner", "dataflow", True),
    ],
)
def test_where_a_job_runs(arguments, name, elsewhere):
    assert runner_of(arguments.split())[:2] == (name, elsewhere)


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        ("-- --runner=FlinkRunner --flink_master=a:1", "s3:// or gs:// path, or --shared-disk"),
        ("--shared-disk -- --runner=DataflowRunner", "Use an s3:// or gs:// path."),
        ("-- --runner=FlinkRunner --no_wait_until_finish", "Only DataflowRunner"),
        ("-- --dry_run=true", "--dry-run goes before"),
        ("-- --s3_secret_access_key=hunter2", "in the environment"),
    ],
)
def test_what_cannot_work_is_refused_before_a_job(arguments, remedy, pets, tmp_path, capsys):
    assert main(["images", str(pets), str(tmp_path / "out"), *arguments.split()]) == 2
    said = capsys.readouterr().err
    assert remedy in said
    assert "hunter2" not in said
    assert not (tmp_path / "out").exists()


def test_a_secret_in_a_path_is_refused_and_not_repeated():
    with pytest.raises(UsageError, match="come from the environment") as error:
        storage_for("s3://name:hunter2@bucket/path")
    assert "hunter2" not in str(error.value)


def test_a_recipe_in_a_bucket_has_paths_relative_to_it():
    paths = "photos", "../out/", ".", "..", "/local", "gs://other/a"
    assert [absolute(path, "s3://bucket/a") for path in paths] == [
        "s3://bucket/a/photos",
        "s3://bucket/out",
        "s3://bucket/a",
        "s3://bucket",
        "/local",
        "gs://other/a",
    ]


@pytest.mark.parametrize(
    ("report", "kind", "message"),
    [
        (
            "Traceback\n  File x\nrecordmill.errors.DataError: a\n  b\n\nDuring handling\n"
            "recordmill.errors.DataError: a\n  b [while running 'Step']\n\tat org.apache",
            DataError,
            "a\n  b",
        ),
        (
            "Traceback\nKeyError: 'x' [while running 'Step']\n\tat org.apache",
            RunError,
            "The job failed: KeyError: 'x' (--debug shows where)",
        ),
        (
            "ModuleNotFoundError: No module named 'recordmill'",
            RunError,
            "The workers lack Recordmill. Install this release of it where they run.",
        ),
    ],
)
def test_a_workers_error_is_taken_from_the_runners_report(report, kind, message):
    error = failure_in(report)
    assert (type(error), str(error)) == (kind, message)


def test_workers_of_another_release_refuse_the_job(monkeypatch):
    sent = pickle.dumps(stages.ReportingFn(iter))
    monkeypatch.setattr(stages, "VERSION", "99")
    with pytest.raises(RunError, match="The workers have Recordmill 99"):
        pickle.loads(sent).setup()


def test_a_runner_that_reports_success_without_a_version_fails(pets, tmp_path, monkeypatch):
    monkeypatch.setattr(building, "launcher", launching_by(lambda job, on_event: None))
    with pytest.raises(RunError, match="reported success, but the job left nothing"):
        recordmill.build(recordmill.Images(pets), tmp_path)


def test_the_local_runner_listens_on_loopback_only(nights, monkeypatch):
    def listening():
        return {it.laddr for it in psutil.Process().net_connections() if it.status == "LISTEN"}

    before, during, prepare = listening(), set(), image.prepare_image
    monkeypatch.setattr(
        image, "prepare_image", lambda *given: during.update(listening()) or prepare(*given)
    )
    nights.add("a/1.jpg", "b/1.jpg")
    nights.run(val_ratio=0, beam_args=["--direct_running_mode=multi_threading"])
    assert len({each.port for each in during - before}) == 4
    addresses = {ipaddress.ip_address(each.ip.removeprefix("::ffff:")) for each in during - before}
    assert [address for address in addresses if not address.is_loopback] == []


def test_counts_are_beam_metrics(nights):
    nights.add(*(f"{'ab'[n % 2]}/{n}.jpg" for n in range(9)))
    write(nights.source, {"a/bad.jpg": "", "notes.txt": "no photo"})
    recipe = make_recipe(recordmill.Images(nights.source), nights.output, val_ratio=0, workers=1)
    metrics = make_graph(plan_job(recipe)).run().metrics()
    counters = metrics.query(MetricsFilter().with_namespace("recordmill"))["counters"]
    assert {each.key.metric.name: each.committed for each in counters} == {
        "listed": 10,
        "ignored": 1,
        "processed": 10,
        "rejected": 1,
        "train_examples_written": 9,
        "shards_written": 1,
        "bytes_written": recordmill.open(nights.output).summary.size,
    }


def test_the_graph_does_not_grow_with_the_files(nights, monkeypatch):
    def size(source, output):
        with monkeypatch.context() as patch:
            patch.setattr(
                building, "launcher", launching_by(lambda job, on_event: jobs.append(job))
            )
            with pytest.raises(RunError, match="left nothing"):
                recordmill.build(source, output, workers=1)
        return jobs[-1].context.reuses_files, make_graph(jobs[-1]).to_runner_api().ByteSize()

    jobs = []
    table = recordmill.Table(write(nights.source, {"first.csv": rows(0, 9)}))
    nights.run(table)
    sizes = []
    for count in 1, 500:
        write(
            nights.source,
            {f"{n}.{end}": rows(n, n + 1) for n in range(count) for end in ("csv", "jpg")},
        )
        photos = size(recordmill.Images(nights.source), nights.output.with_name("new"))
        sizes.append([photos, size(table, nights.output)])
    assert [continues for continues, _ in sizes[1]] == [False, True]
    assert [n for _, n in sizes[1]] == pytest.approx([n for _, n in sizes[0]], abs=200)
