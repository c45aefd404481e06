"""Whether a config may be backfilled: each past night must be scored on that night's inputs."""

from recspark.job.config import Config
from recspark.spec.errors import ConfigError


def refuse_undated_inputs(config: Config, on_another_day: Config) -> None:
    """Stop if a model or the truth is the same in a config as it resolves for two dates."""
    undated = []
    for key, spec in config.inputs.items():
        owner = _owner(config, key)
        is_dated = spec != on_another_day.inputs[key]
        if key == "interactions":
            is_dated |= config.split != on_another_day.split
        if owner is not None and not (is_dated or spec.pins or owner in config.frozen):
            undated.append((owner, f"{key} ({spec.table or spec.path})"))
    if undated:
        owners = ", ".join(dict.fromkeys(owner for owner, _ in undated))
        raise ConfigError(
            "This backfill would score past nights on what these inputs hold today, since they "
            f"do not depend on the date: {', '.join(label for _, label in undated)}.\n"
            '  To read each night\'s own rows, write partition: {dt: "${date}"} on the input, or '
            "put ${date} in its path or in split.cutoff.\n"
            "  If the same rows are meant for every night, pin a Delta input with version: 12, "
            f"or add to the config: frozen: [{owners}]"
        )


def _owner(config: Config, key: str) -> str | None:
    """The model that an input belongs to, `truth`, or None for any other input."""
    if key in ("truth", "interactions"):
        return "truth"
    models = (name for name in config.models if f"{key}.".startswith(f"models.{name}."))
    return max(models, key=len, default=None)
