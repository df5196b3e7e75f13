"""An Airflow 3 DAG that builds, verifies and prunes a dataset every night.

Recordmill runs as a command, so it needs no place in Airflow's own environment.
"""

import datetime
import shlex

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

with DAG(
    "recordmill_nightly",
    schedule="30 2 * * *",
    catchup=False,
    max_active_runs=1,
    # A retry resumes from what the failed try had finished.
    default_args={"retries": 2, "retry_delay": datetime.timedelta(minutes=5)},
    params={
        "recordmill": "/opt/recordmill/bin/recordmill",
        "source": "/srv/photos",
        "output": "/srv/dataset",
        "keep": 7,
    },
    user_defined_filters={"quote": lambda value: shlex.quote(str(value))},
) as dag:
    run, output = "{{ params.recordmill | quote }}", "{{ params.output | quote }} --json"
    commands = {
        "build": f"{run} images {{{{ params.source | quote }}}} {output} --size 208",
        "verify": f"{run} verify {output}",
        "prune": f"{run} prune {output} --keep {{{{ params.keep | quote }}}}",
    }
    build, verify, prune = (BashOperator(task_id=n, bash_command=c) for n, c in commands.items())
    build >> verify >> prune
