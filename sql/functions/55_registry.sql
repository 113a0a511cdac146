-- Finding recommenders. Each one keeps its own definition, in the schema cbf_NAME beside its model, so the extension
-- owns no data and whoever may create a schema may create a recommender.

CREATE OR REPLACE FUNCTION cbf._names() RETURNS SETOF text
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT substr(n.nspname, 5) FROM pg_namespace AS n
    INNER JOIN pg_class AS c ON n.oid = c.relnamespace
    WHERE
        n.nspname ~ '^cbf_[a-z][a-z0-9_]*$' AND c.relname = 'definition' AND c.relkind = 'r' AND NOT c.relrowsecurity
        AND has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
    ORDER BY n.nspname;
END;

CREATE OR REPLACE FUNCTION cbf._definition(name text) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    definition jsonb;
BEGIN
    IF NOT EXISTS (SELECT FROM cbf._names() AS n WHERE n = name) THEN
        RAISE undefined_object USING
            MESSAGE = format('there is no recommender "%s" that role %I may use', name, current_user),
            HINT = coalesce(
                'The recommenders are ' || (SELECT string_agg(n, ', ') FROM cbf._names() AS n) || '.',
                'Create one with cbf.create_recommender() or pycbf create.'
            );
    END IF;
    EXECUTE format('SELECT d.definition FROM %I.definition AS d', 'cbf_' || name) INTO definition;
    RETURN definition;
END
$$;

-- Jobs and changes to one recommender take turns. Readers never take this lock.
CREATE OR REPLACE FUNCTION cbf._lock(name text) RETURNS void
LANGUAGE sql
RETURN pg_advisory_xact_lock(hashtextextended('cbf.' || name, 0));

CREATE OR REPLACE FUNCTION cbf._owner(name text) RETURNS regrole
LANGUAGE sql STABLE
RETURN (SELECT n.nspowner::regrole FROM pg_namespace AS n WHERE n.nspname = 'cbf_' || name);

-- The definition of a recommender that the caller is about to change.
CREATE OR REPLACE FUNCTION cbf._owned(name text) RETURNS jsonb
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cbf._definition(name);
    IF NOT pg_has_role(cbf._owner(name), 'USAGE') THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('role %I does not own recommender "%s"', current_user, name),
            HINT = format('Connect as %s, or as a member of that role.', cbf._owner(name));
    END IF;
    PERFORM cbf._lock(name);
    -- Its owner can write the stored name, which must not steer a change to someone else's recommender.
    RETURN cbf._definition(name) || jsonb_build_object('name', name);
END
$$;

CREATE OR REPLACE VIEW cbf.recommenders AS
SELECT d.*
FROM cbf._names() AS n (name), jsonb_to_record(cbf._definition(n.name)) AS d (
    name text, items text, item_key text, fields jsonb, interactions text, user_column text, item_column text,
    rating_column text, time_column text, options jsonb, item_type text, user_type text, release text
);

COMMENT ON VIEW cbf.recommenders IS 'The recommenders that you may use, and what each is bound to.';

GRANT SELECT ON cbf.recommenders TO public;
