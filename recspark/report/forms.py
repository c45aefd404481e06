"""A report as HTML, Markdown or JSON. The templates escape every value."""

import base64
import hashlib
import json
from collections.abc import Callable
from importlib.resources import files
from typing import Any

from markupsafe import Markup

import recspark
from recspark.report import wording
from recspark.report.anonymity import anonymous
from recspark.report.answers import Answers
from recspark.report.charts import Charts, tops
from recspark.report.content import ReportContent
from recspark.report.templating import fill
from recspark.spec.funnel import FUNNEL_MEASURES
from recspark.spec.segments import ALL
from recspark.spec.tables import counted, label_of, p_text


def _number(value: float | None, sign: str = "") -> str:
    if value is None:
        return "n/a"
    return format(value, sign + (".2g" if 0 < abs(value) < 0.0005 else ",.4f"))


def _percent(value: float | None, sign: str = "") -> str:
    return "n/a" if value is None else format(value, f"{sign},.1%")


def _fill(template: str, report: ReportContent, **values: Any) -> str:
    values |= {"r": report, "version": recspark.__version__, "measures": FUNNEL_MEASURES}
    filters: dict[str, Callable[..., Any]] = {"number": _number, "percent": _percent}
    filters |= {"label": label_of, "p_value": p_text, "counted": counted, "whole": "{:,.0f}".format}
    return fill(
        template,
        values,
        meaning=wording.meaning,
        title=wording.title,
        reading=wording.reading,
        **filters,
    )


def _html(report: ReportContent) -> str:
    answers = Answers(report)
    script = files("recspark.report").joinpath("templates/picker.js").read_text(encoding="utf-8")
    return _fill(
        "report.html",
        report,
        a=answers,
        charts=Charts(report.models, report.baselines),
        curve_tops=tops(answers.curves),
        trend_tops=tops({name: [row for _, row in p] for name, p in answers.trends.items()}),
        conventions=list(wording.conventions(report.conventions)),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _markdown(report: ReportContent) -> str:
    return _fill("summary.md", report, a=Answers(report))


def _json(report: ReportContent) -> str:
    def records(rows: Any) -> list[dict[str, Any]]:
        return [{"count" if k == "total" else k: v for k, v in r._asdict().items()} for r in rows]

    summary = {
        "name": report.name,
        "run_date": str(report.run_date),
        "run_id": report.run_id,
        "verdict": report.verdict,
        "errors": report.errors,
        "gates": records(report.gates),
        "findings": records(report.findings),
        "metrics": records(row for rows in report.overall.values() for row in rows),
        "comparisons": records(report.comparisons),
        "segments": records(row for row in report.tables.metrics if row.segment != ALL),
        "segment_comparisons": records(r for r in report.tables.comparisons if r.segment != ALL),
        "single_user_values": report.single_users,
        "causes": records(row._replace(since=str(row.since)) for row in report.tables.causes),
        "items": list(report.items),
        "cautions": list(report.cautions),
        "inputs": report.inputs,
        "funnel": records(report.tables.funnel),
        "conventions": report.conventions,
    }
    return json.dumps(summary, indent=2, allow_nan=False) + "\n"


_RENDERERS: dict[str, Callable[[ReportContent], str]] = {
    ".html": _html,
    ".md": _markdown,
    ".json": _json,
}


def render(report: ReportContent, form: str) -> str:
    """No form ever sees what could name a user."""
    return _RENDERERS[form](anonymous(report))
