-- The warnings and errors of each name's latest run. `evaluation` is the output schema.
WITH latest AS (SELECT name, max_by(run_id, run_date) AS run_id FROM evaluation.runs GROUP BY name)
SELECT name, run_date, severity, model, `check`, `count`, share, message
FROM evaluation.checks
JOIN latest USING (name, run_id)
WHERE severity IN ('error', 'warning')
ORDER BY severity, name, model
