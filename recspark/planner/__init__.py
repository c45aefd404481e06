"""Turn an `EvalSpec` into a plan, and carry the plan out."""
