"""Whether a config may be backfilled: each past night must be scored on that night's inputs."""

from collections.abc import Iterable

from recspark.job.config import Config
from recspark.spec.errors import ConfigError


def refuse_undated_inputs(config: Config, on_another_day: Config) -> None:
    """Stop if a model or the truth is the same in a config as it resolves for two dates."""
    undated = []
    for key, spec in config.inputs.items():
        owner = owner_of(config, key)
        is_dated = spec != on_another_day.inputs[key]
        if key == "interactions":
            is_dated |= config.split != on_another_day.split
        if owner is not None and not (is_dated or spec.pins or owner in config.frozen):
            undated.append((owner, f"{key} ({spec.table or spec.path})"))
    if undated:
        raise ConfigError(
            "This backfill would score past nights on what these inputs hold today, since they "
            f"do not depend on the date: {', '.join(label for _, label in undated)}.\n"
            + how_to_date(owner for owner, _ in undated)
        )


def how_to_date(owners: Iterable[str]) -> str:
    """The advice on inputs that do not depend on the date, given what they belong to."""
    names = ", ".join(dict.fromkeys(owners))
    return (
        '  To read each night\'s own rows, write partition: {dt: "${date}"} on the input, or put '
        "${date} in its path or in split.cutoff.\n"
        "  To read a Delta table as it was, pin the input's version, as in version: 12.\n"
        f"  If today's rows are meant, add to the config: frozen: [{names}]"
    )


def owner_of(config: Config, key: str) -> str | None:
    """The model that an input belongs to, `truth`, or None for any other input."""
    if key in ("truth", "interactions"):
        return "truth"
    models = (name for name in config.models if f"{key}.".startswith(f"models.{name}."))
    return max(models, key=len, default=None)
