"""Fill the Jinja templates, escaping every value so that users' text is never read as markup."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


def _as_markdown_text(value: object) -> str:
    """Escape Markdown with character references. Backslashes do not work in every dialect."""
    risky = r"[\\`*\[\]<>|~&$!#\r\n]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\."
    return re.sub(risky, lambda found: f"&#{ord(found[0])};", str(value))


def fill(template: str, values: Mapping[str, Any], **filters: Callable[..., Any]) -> str:
    """Render a template. Its ending, `.md` or `.html`, says how the values are escaped."""
    in_markdown = template.endswith(".md")
    environment = Environment(
        loader=PackageLoader("recspark.report"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        autoescape=not in_markdown,
        finalize=_as_markdown_text if in_markdown else None,
    )
    environment.filters |= filters
    return environment.get_template(template).render(values)
