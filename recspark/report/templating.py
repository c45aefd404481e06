"""The Jinja templates. They escape every value, so that users' text is never read as markup."""

import re
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined


def _as_markdown_text(value: object) -> str:
    """Escape Markdown with character references. Backslashes do not work in every dialect."""
    risky = r"[\\`*\[\]<>|~&$!#\r\n]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\."
    return re.sub(risky, lambda found: f"&#{ord(found[0])};", str(value))


@cache
def environment(form: str) -> Environment:
    """The templates of a form, which says how values are escaped. Each is compiled only once."""
    return Environment(
        loader=PackageLoader("recspark.report"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        autoescape=form != ".md",
        finalize=_as_markdown_text if form == ".md" else None,
    )
