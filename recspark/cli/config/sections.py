"""The config's `output`, `mlflow` and `funnel`."""

from pydantic import Field, model_validator
from typing_extensions import Self

from recspark.funnel.stages import Funnel
from recspark.spec.sections import Section


class Output(Section):
    """Where the result tables go."""

    path: str | None = None
    schema_name: str | None = Field(default=None, alias="schema")
    per_user: bool = True
    per_user_days: int | None = Field(default=None, ge=0, le=36500)

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if bool(self.path) == bool(self.schema_name):
            raise ValueError("give either path or schema.")
        return self


class FunnelSettings(Section):
    """The arguments of `Funnel`."""

    stages: list[str]
    n: int = Funnel.n
    depths: list[int] = list(Funnel.depths)

    @property
    def built(self) -> Funnel:
        """The funnel."""
        return Funnel(self.stages, self.n, self.depths)


class Mlflow(Section):
    """Where in MLflow a run is logged."""

    experiment: str
    tracking_uri: str | None = None
