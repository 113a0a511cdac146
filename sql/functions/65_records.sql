-- What the jobs have recorded, for all recommenders.

-- The rows of one of a recommender's tables; none for a role that may not read it.
CREATE OR REPLACE FUNCTION cbf._records(name text, table_name text) RETURNS SETOF jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    relation text := format('%I.%I', 'cbf_' || name, table_name);
BEGIN
    IF has_table_privilege(to_regclass(relation), 'SELECT') THEN
        RETURN QUERY EXECUTE format('SELECT to_jsonb(r) FROM %s AS r', relation);
    END IF;
END
$$;

CREATE OR REPLACE VIEW cbf.evaluations AS
SELECT n.name, e.*
FROM cbf._names() AS n (name), cbf._records(n.name, 'evaluations') AS j (fields), jsonb_to_record(j.fields) AS e (
    evaluated_at timestamptz, split text, strategy text, metric text, k int, users int, value float8, low float8, high float8
);

COMMENT ON VIEW cbf.evaluations IS
'The figures of each recommender''s last 1000 runs of pycbf evaluate. low and high bound a 95% confidence interval.';

CREATE OR REPLACE VIEW cbf.runs AS
SELECT n.name, r.*
FROM cbf._names() AS n (name), cbf._records(n.name, 'runs') AS j (fields), jsonb_to_record(j.fields) AS r (
    job text, ended_at timestamptz, seconds float8, report jsonb, error text
);

COMMENT ON VIEW cbf.runs IS 'The last 50 runs of each job of each recommender, with its report or its error.';

GRANT SELECT ON cbf.evaluations, cbf.runs TO public;
