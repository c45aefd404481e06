-- Every metric's overall value by date. `evaluation` is the output schema.
SELECT name, run_date, model, metric, k, value, ci_low, ci_high, users
FROM evaluation.metrics
JOIN evaluation.runs USING (name, run_date, run_id)
WHERE segment = 'all' AND view = 'macro'
ORDER BY name, metric, k, model, run_date
