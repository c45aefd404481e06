"""What users name: columns, conventions, segments, errors and the rows of the result tables."""
