-- How each recommender is doing, and what to do about it.

-- What is known of one recommender. A part that cannot be read gives its reason instead, and the rest still shows.
CREATE OR REPLACE FUNCTION cbf._facts(definition jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE SET row_security = off SET jit = off SET work_mem = '64MB' AS $$
DECLARE
    model text := 'cbf_' || (definition ->> 'name');
    facts jsonb := '{}';
    live jsonb;
    fault text := 'broken';
BEGIN
    IF definition ->> 'release' <> cbf._release() THEN
        RETURN '{"is_outdated": true}';
    END IF;
    EXECUTE format('SELECT %I.stored_status()', model) INTO facts;
    IF NOT cbf._checked(definition) @> definition THEN
        RETURN facts || '{"broken": "the type of a key has changed"}';
    ELSIF facts ->> 'fitted_at' IS NOT NULL THEN
        fault := 'unreadable';
        EXECUTE format('SELECT %I.live_status()', model) INTO live;
    END IF;
    RETURN facts || coalesce(live, '{}') || jsonb_build_object('missing_index', cbf._missing_index(definition));
EXCEPTION
    WHEN insufficient_privilege THEN
        RETURN facts || jsonb_build_object('denied', sqlerrm);
    WHEN syntax_error_or_access_rule_violation OR data_exception OR invalid_schema_name OR feature_not_supported THEN
        RETURN facts || jsonb_build_object(fault, sqlerrm);
END
$$;

CREATE OR REPLACE FUNCTION cbf._pgvector_risk(version text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE
    WHEN string_to_array(substring(version FROM '^[0-9.]*[0-9]'), '.')::int[] < '{0, 8, 4}'
        THEN format('pgvector %s can corrupt an HNSW index on vacuum; cbf creates none, but you may have', version)
    WHEN version = '0.8.6' THEN 'pgvector 0.8.6 fails on a parallel avg() of no vectors; cbf calls none, but you may'
END;

-- Worst first. An error stops calls or jobs, a warning makes results worse or slow, and a note can wait.
CREATE OR REPLACE FUNCTION cbf._problems(name text, facts jsonb) RETURNS jsonb
LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH problems (severity, problem, remedy) AS (
        VALUES
            (
                'error', CASE WHEN facts ? 'is_outdated' THEN 'it is older than the installed cbf' END,
                'Run: CALL cbf.upgrade_recommenders()'
            ),
            (
                'error', 'its binding is broken: ' || (facts ->> 'broken'),
                format('Undo the change, or follow it with cbf.rebind(%L, ...).', name)
            ),
            (
                'error', 'its rows cannot be read as they were fitted: ' || (facts ->> 'unreadable'),
                'Mend the value, if one is at fault. After a change to the fields, run: pycbf fit ' || name
            ),
            ('error', CASE WHEN facts -> 'fitted_at' = 'null' THEN 'it is not fitted' END, 'Run: pycbf fit ' || name),
            ('warning', 'this role cannot inspect it: ' || (facts ->> 'denied'), 'Ask as the role that runs its jobs.'),
            (
                'warning', nullif(facts ->> 'rejected_items', '0') || ' item(s) cannot be encoded: ' || (facts ->> 'rejection'),
                format('Mend them; cbf_%s.rejects lists them all. A fit fails until then.', name)
            ),
            (
                CASE WHEN (facts ->> 'synced_at')::timestamptz > now() - interval '5 minutes' THEN 'note' ELSE 'warning' END,
                nullif(facts ->> 'unsynced_items', '0') || ' item(s) changed after the last sync', 'Run: pycbf sync ' || name
            ),
            ('warning', 'a fit is due: ' || (facts ->> 'refit_reason'), 'Run: pycbf fit ' || name),
            (
                'warning',
                CASE WHEN facts ->> 'missing_index' IS NOT NULL THEN 'an index is missing, so every call reads a whole table' END,
                'Run: ' || (facts ->> 'missing_index')
            ),
            (
                'note', nullif(facts ->> 'stale_users', '0') || ' user(s) have no current shortlist, so their calls are slower',
                'Run: pycbf refresh ' || name
            ),
            (
                'note', (SELECT cbf._pgvector_risk(e.extversion) FROM pg_extension AS e WHERE e.extname = 'vector'),
                'Install a newer pgvector, then run: ALTER EXTENSION vector UPDATE'
            )
        UNION ALL
        SELECT 'error', format('the last %s failed: %s', f.key, f.value), format('Mend that, then run: pycbf %s %s', f.key, name)
        FROM jsonb_each_text(nullif(facts -> 'failures', 'null')) AS f
    )

    SELECT coalesce(jsonb_agg(p ORDER BY array_position('{error, warning, note}', p.severity), p.problem), '[]')
    FROM problems AS p WHERE p.problem IS NOT NULL;
END;

CREATE OR REPLACE VIEW cbf.status AS
SELECT
    n.name,
    NOT p.problems @? '$[*] ? (@.severity != "note")' AS healthy,
    s.fitted_at,
    s.synced_at,
    s.refreshed_at,
    s.items,
    s.users,
    s.unsynced_items,
    s.rejected_items,
    s.stale_users,
    s.drift,
    (
        SELECT sum(pg_total_relation_size(c.oid))::bigint FROM pg_class AS c
        INNER JOIN pg_namespace AS m ON c.relnamespace = m.oid
        WHERE m.nspname::text IN (n.name, 'cbf_' || n.name) AND c.relkind IN ('r', 'm')
    ) AS bytes,
    s.last_error,
    s.last_error_at,
    p.problems
FROM cbf._names() AS n (name), cbf._facts(cbf._definition(n.name)) AS f (facts), cbf._problems(n.name, f.facts) AS p (problems),
    jsonb_to_record(f.facts) AS s (
        fitted_at timestamptz, synced_at timestamptz, refreshed_at timestamptz, items bigint, users bigint,
        unsynced_items bigint, rejected_items bigint, stale_users bigint, drift float8, last_error text, last_error_at timestamptz
    );

COMMENT ON VIEW cbf.status IS
'How each recommender is doing, with a remedy for each problem. It reads all the items and interactions.';

GRANT SELECT ON cbf.status TO public;
