-- The history of job runs.

-- Keeps the last 50 runs of each job. Rows that another run is removing are left to it, so that neither waits.
CREATE OR REPLACE PROCEDURE _model_.record_run(job text, seconds float8, report jsonb, error text)
LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO _model_.runs (job, ended_at, seconds, report, error)
    VALUES (record_run.job, clock_timestamp(), record_run.seconds, record_run.report, left(record_run.error, 1000))
    ON CONFLICT DO NOTHING;

    DELETE FROM _model_.runs AS r
    WHERE r.job = record_run.job AND r.ended_at IN (
        SELECT o.ended_at FROM _model_.runs AS o
        WHERE o.job = record_run.job AND o.ended_at <= (
            SELECT n.ended_at FROM _model_.runs AS n WHERE n.job = record_run.job ORDER BY n.ended_at DESC LIMIT 1 OFFSET 50
        )
        FOR UPDATE SKIP LOCKED
    );
END
$$;
