import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import recordmill
from installing import python_with
from support import draw_photos

DAGS = Path(__file__).parents[2] / "examples/schedulers"
TEST = """
import json, sys
from airflow_dag import dag
print(dag.test(run_conf=json.loads(sys.argv[1])).state)
"""


def test_the_dag_builds_verifies_and_prunes(pets, tmp_path):
    python, output = python_with("airflow"), tmp_path / "the $(dataset)"
    source = shutil.copytree(pets, tmp_path / "it's photos")
    environment = os.environ | {
        "AIRFLOW_HOME": str(tmp_path / "airflow"),
        "AIRFLOW__CORE__DAGS_FOLDER": str(DAGS),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "PYTHONDONTWRITEBYTECODE": "1",
    }

    def airflow(*arguments):
        options = {"env": environment, "cwd": DAGS, "timeout": 300, "text": True}
        return subprocess.check_output([python, *arguments], **options)

    command = str(Path(sys.executable).with_name("recordmill"))
    params = json.dumps(
        {"recordmill": command, "source": str(source), "output": str(output), "keep": 1}
    )
    airflow("-m", "airflow", "db", "migrate")
    assert airflow("-c", TEST, params).endswith("success\n")
    draw_photos(source, ["cat/new.jpg"])
    assert airflow("-c", TEST, params).endswith("success\n")
    assert [path.name for path in output.glob("v*")] == ["v0002"]
    assert recordmill.open(output).summary.processed == 1
