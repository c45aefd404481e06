"""From a gate's keys, in a config or in a dict from Python, to the gate."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny

from recspark.gates.base import GATES, Gate
from recspark.spec.discovery import import_modules
from recspark.spec.errors import suggest


def gate_kinds() -> Mapping[str, type[Gate]]:
    """Every kind of gate in this package, by its `kind`."""
    import_modules("recspark.gates")
    return GATES


def _as_gate(values: Any) -> Gate:
    if isinstance(values, Gate):
        return values
    kinds = gate_kinds()
    kind = values.get("kind") if isinstance(values, Mapping) else None
    if not isinstance(kind, str) or kind not in kinds:
        problem = "kind is required." if kind is None else f"unknown kind {kind!r}."
        raise ValueError(f"{problem} {suggest(kind or '', sorted(kinds))}")
    return kinds[kind].model_validate(values)


AnyGate = Annotated[SerializeAsAny[Gate], BeforeValidator(_as_gate)]
"""For pydantic: the subclass of `Gate` that the key `kind` names."""
