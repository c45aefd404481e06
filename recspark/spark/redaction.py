"""Keep the secrets in addresses, options and Spark settings out of all that is stored or shown.

Values are hidden unless their key is known to be harmless. This module does not load pyspark.
"""

import re
from collections.abc import Mapping
from typing import Any

HIDDEN = "(hidden)"

_HARMLESS_OPTIONS = re.compile(
    r"(?i)header|sep|delimiter|quote|escape|comment|encoding|charset|lineSep|multiLine|mode|locale"
    r"|(null|nan|empty)Value|(date|timestamp|timestampNTZ)Format|timeZone|(infer|merge)Schema"
    r"|(version|timestamp)AsOf|compression|pathGlobFilter|recursiveFileLookup|basePath"
    r"|modified(Before|After)|ignore(Leading|Trailing)WhiteSpace|ignore(Corrupt|Missing)Files"
)
_HARMLESS_SETTINGS = re.compile(
    r"spark\.(master|app\.name|log\.level|default\.parallelism|ui\.enabled"
    r"|(driver|executor)\.(memory|memoryOverhead|cores|instances|maxResultSize)"
    r"|dynamicAllocation\.(enabled|(min|max|initial)Executors)"
    r"|sql\.(shuffle\.partitions|session\.timeZone|(ansi|adaptive)\.enabled|extensions"
    r"|files\.maxPartitionBytes|autoBroadcastJoinThreshold|warehouse\.dir))"
)

_IN_ADDRESS = r"[^\s\x02\x03]"
_CREDENTIALS = re.compile(
    # user:password@, whose password may hold a slash. A port is no password.
    rf"(?<=://)[^\s/:@]*:(?!\d+/){_IN_ADDRESS}*(?=@)"
    # A token in the user's place. Azure has its container there.
    r"|(?<=://)(?<!abfs://)(?<!abfss://)(?<!wasb://)(?<!wasbs://)[^\s/:@]+(?=@)"
    # The same without a scheme, and Oracle's user/password@. What ends in @10 is a metric.
    r"|(?<![\w.%+-])(?!thin:)[\w.%+-]+:[^\s/:\x02\x03]+(?=@(?!\d+\b(?!\.\d)))"
    r"|(?<=:thin:)[^\s@]+(?=@)"
)
_HARMLESS_PARAMETERS = "sv|sp|sr|st|se|spr|ssl|sslmode|region|version|format|database|databaseName"
_SECRET_NAME = r"secret|passw|pwd|token|credential|signature|(api|access|account|private).?key"
_PARAMETER = re.compile(
    rf"(?i)(?P<key>(?:(?:[?&;]|%3F|%26|%3B)(?!(?:{_HARMLESS_PARAMETERS})=)[\w.-]+"
    rf"|(?:{_SECRET_NAME})[\w.-]*|\bsig)(?:=|%3D))(?!{re.escape(HIDDEN)})"
    # A value in braces or quotes, or up to the next one, without the end of its sentence.
    r"""(?:\{[^}]*\}|"[^"]*"|'[^']*'|[^\s&;\x02\x03]+?(?=[)'".,:]*(?:[\s&;\x02\x03]|$)))"""
)


def hide_secrets(text: str) -> str:
    """A path or a message without the credentials and parameters of the addresses in it."""
    if "=" in text or "%" in text:
        text = _PARAMETER.sub(rf"\g<key>{HIDDEN}", text)
    return _CREDENTIALS.sub(HIDDEN, text) if "@" in text else text


def is_secret_setting(key: str) -> bool:
    """Whether the value of a config's key, such as `truth.options.apiKey`, must be hidden."""
    if key.startswith("spark."):
        return not _HARMLESS_SETTINGS.fullmatch(key.removeprefix("spark."))
    if option := re.fullmatch(r"(?s)(?:models\..+?|(?!models\.)\w+)\.options\.(.+)", key):
        return not _HARMLESS_OPTIONS.fullmatch(option[1])
    return False


def without_secrets(values: Any, key: str = "") -> Any:
    """A config, or the part of one under `key`, as it may be stored."""
    if isinstance(values, Mapping):
        return {
            name: without_secrets(value, f"{key}.{name}" if key else str(name))
            for name, value in values.items()
        }
    if isinstance(values, list | tuple):
        return [without_secrets(value, key) for value in values]
    if is_secret_setting(key):
        return HIDDEN
    return hide_secrets(values) if isinstance(values, str) else values
