"""Render a report as HTML, Markdown or JSON."""

import base64
import hashlib
import json
from collections.abc import Callable, Iterable
from importlib.resources import files
from typing import Any

from markupsafe import Markup

import recspark
from recspark.report import wording
from recspark.report.anonymity import anonymous
from recspark.report.answers import Answers
from recspark.report.charts import Charts, axis_tops
from recspark.report.content import ReportContent
from recspark.report.forecast import Forecast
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


_FILTERS: dict[str, Callable[..., Any]] = {
    "number": _number,
    "percent": _percent,
    "whole": "{:,.0f}".format,
    "counted": counted,
    "label": label_of,
    "p_value": p_text,
    "meaning": wording.meaning,
    "title": wording.title,
    "reading": wording.reading,
}


def _fill(template: str, report: ReportContent, **values: Any) -> str:
    values |= {"report": report, "version": recspark.__version__, "measures": FUNNEL_MEASURES}
    return fill(template, values, **_FILTERS)


def _html(report: ReportContent) -> str:
    answers = Answers(report)
    script = files("recspark.report").joinpath("templates/picker.js").read_text(encoding="utf-8")
    trend_rows = {label: [row for _, row in points] for label, points in answers.trends.items()}
    return _fill(
        "report.html",
        report,
        answers=answers,
        charts=Charts(report.models, report.baselines),
        curve_tops=axis_tops(answers.curves),
        trend_tops=axis_tops(trend_rows),
        conventions=list(wording.conventions(report.conventions)),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _markdown(report: ReportContent) -> str:
    return _fill("summary.md", report, answers=Answers(report))


def _records(rows: Iterable[Any]) -> list[dict[str, Any]]:
    """Rows as dicts under the stored tables' column names, where `total` is called `count`."""
    return [
        {"count" if name == "total" else name: value for name, value in row._asdict().items()}
        for row in rows
    ]


def _json(report: ReportContent) -> str:
    forecast = Forecast(report)
    summary = {
        "name": report.name,
        "run_date": str(report.run_date),
        "run_id": report.run_id,
        "verdict": report.verdict,
        "errors": report.errors,
        "gates": _records(report.gates),
        "findings": _records(report.findings),
        "metrics": _records(row for rows in report.overall.values() for row in rows),
        "comparisons": _records(report.comparisons),
        "segments": _records(row for row in report.tables.metrics if row.segment != ALL),
        "segment_comparisons": _records(r for r in report.tables.comparisons if r.segment != ALL),
        "single_user_values": report.single_users,
        "causes": _records(row._replace(since=str(row.since)) for row in report.tables.causes),
        "forecast": list(forecast.sentences),
        "examination": forecast.curve,
        "items": list(report.items),
        "cautions": list(report.cautions),
        "inputs": report.inputs,
        "funnel": _records(report.tables.funnel),
        "conventions": report.conventions,
    }
    return json.dumps(summary, indent=2, allow_nan=False) + "\n"


_RENDERERS: dict[str, Callable[[ReportContent], str]] = {
    ".html": _html,
    ".md": _markdown,
    ".json": _json,
}


def render(report: ReportContent, form: str) -> str:
    """The report as text in one of `FORMS`, without anything that could identify a user."""
    return _RENDERERS[form](anonymous(report))
