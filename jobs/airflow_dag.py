"""A nightly evaluation in cluster mode, for Airflow 3. Put your own paths and cluster here."""

from datetime import datetime, timezone

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

SUBMIT = "spark-submit --deploy-mode cluster local:///opt/recspark/evaluate.py"
# A run that an asset, the API or a person starts may have no logical date, and so no `ds`.
DATE = "{{ (dag_run.logical_date or dag_run.run_after) | ds }}"
CONFIG = f"/opt/recspark/nightly.yaml --date {DATE} --lag 7"

with DAG("recspark", schedule="0 6 * * *", start_date=datetime(2025, 1, 1, tzinfo=timezone.utc)):
    evaluate = BashOperator(task_id="evaluate", bash_command=f"{SUBMIT} {CONFIG}")
    # On Kubernetes, spark-submit may exit with 0 whatever the driver did. The tables know.
    status = BashOperator(
        task_id="status", bash_command=f"recspark status {CONFIG}", trigger_rule="all_done"
    )
    evaluate.set_downstream(status)
