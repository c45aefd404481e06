"""Open what a user gives as an input: a catalog table, a path or a DataFrame."""
