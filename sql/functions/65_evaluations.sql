-- What `pycbf evaluate` has measured, for all recommenders.

CREATE OR REPLACE FUNCTION cbf._evaluations(name text) RETURNS SETOF jsonb
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF has_table_privilege(to_regclass(format('%I.evaluations', 'cbf_' || name)), 'SELECT') THEN
        RETURN QUERY EXECUTE format('SELECT to_jsonb(e) FROM %I.evaluations AS e', 'cbf_' || name);
    END IF;
END
$$;

CREATE OR REPLACE VIEW cbf.evaluations AS
SELECT n.name, e.*
FROM cbf._names() AS n (name), cbf._evaluations(n.name) AS j (fields), jsonb_to_record(j.fields) AS e (
    evaluated_at timestamptz, split text, strategy text, metric text, k int, users int, value float8, low float8, high float8
);

COMMENT ON VIEW cbf.evaluations IS
'The figures of each recommender''s last 1000 runs of pycbf evaluate. low and high bound a 95% confidence interval.';

GRANT SELECT ON cbf.evaluations TO public;
