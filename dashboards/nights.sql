-- Each name's nights: the verdict, or `error` if the last attempt for that date failed, or
-- `unfinished` if it was killed or is still running. `evaluation` is the output schema.
WITH events AS (
  SELECT name, run_date, finished_at AS ended_at, verdict, string(NULL) AS message
  FROM evaluation.runs
  UNION ALL
  SELECT name, run_date, failed_at, 'error', message FROM evaluation.failed_runs
  UNION ALL
  SELECT name, run_date, started_at, 'unfinished', 'It has started, and has no result.'
  FROM evaluation.attempts
)
SELECT name, run_date, max(ended_at) AS ended_at, max_by(verdict, ended_at) AS verdict,
  max_by(message, ended_at) AS message
FROM events
GROUP BY name, run_date
ORDER BY name, run_date DESC
