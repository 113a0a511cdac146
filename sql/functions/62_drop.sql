-- Dropping a recommender, and nothing of the application's with it.

-- The names that cbf uses in the schema that applications call.
CREATE OR REPLACE FUNCTION cbf._own_names() RETURNS SETOF text
LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    SELECT r.groups[1]
    FROM regexp_matches(cbf._function_script() || cbf._table_scripts()::text, '\m_api_\.(\w+)', 'g') AS r (groups);
END;

-- The objects outside a recommender's two schemas that dropping them would take along.
CREATE OR REPLACE FUNCTION cbf._dependents(name text) RETURNS SETOF text
LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH schemas AS (
        SELECT n.oid, n.nspname FROM pg_namespace AS n WHERE n.nspname::text IN (name, 'cbf_' || name)
    ),

    members AS (
        SELECT d.classid, d.objid FROM pg_depend AS d
        WHERE d.refclassid = 'pg_namespace'::regclass AND d.refobjid IN (SELECT schemas.oid FROM schemas)
    ),

    with_types AS (
        SELECT members.classid, members.objid FROM members
        UNION ALL
        SELECT t.tableoid, t.oid FROM pg_type AS t WHERE t.typnamespace IN (SELECT schemas.oid FROM schemas)
    )

    SELECT DISTINCT regexp_replace(pg_describe_object(d.classid, d.objid, 0), '^rule _RETURN on ', '')
    FROM pg_depend AS d, pg_identify_object_as_address(d.classid, d.objid, 0) AS a
    WHERE
        d.deptype = 'n' AND (d.refclassid, d.refobjid) IN (SELECT w.classid, w.objid FROM with_types AS w)
        AND split_part(a.object_names[1], '.', 1) NOT IN (name, quote_ident(name), 'cbf_' || name)
    UNION
    -- What the application has put in the schema that it calls.
    SELECT pg_describe_object(m.classid, m.objid, 0)
    FROM members AS m, pg_identify_object_as_address(m.classid, m.objid, 0) AS a,
        split_part(array_to_string(a.object_names, '.'), '.', 2) AS o (own_name)
    WHERE
        split_part(a.object_names[1], '.', 1) IN (name, quote_ident(name))
        AND a.type NOT LIKE 'default acl%'
        AND o.own_name NOT IN (SELECT cbf._own_names());
END;

CREATE OR REPLACE FUNCTION cbf._refuse_dependents(name text) RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
    dependents text := (SELECT string_agg(d, ', ' ORDER BY d) FROM cbf._dependents(name) AS d);
BEGIN
    IF dependents IS NOT NULL THEN
        RAISE dependent_objects_still_exist USING
            MESSAGE = format('recommender "%s" is used by %s', name, dependents),
            HINT = 'Drop or move those first.';
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION cbf.drop_recommender(name text, if_exists boolean DEFAULT FALSE) RETURNS void
LANGUAGE plpgsql SET client_min_messages = warning AS $$
BEGIN
    IF if_exists AND NOT EXISTS (SELECT FROM cbf._names() AS n WHERE n = name) THEN
        RETURN;
    END IF;
    PERFORM cbf._owned(name);
    PERFORM cbf._refuse_dependents(name);
    EXECUTE format('DROP SCHEMA IF EXISTS %I, %I CASCADE', name, 'cbf_' || name);
END
$$;

COMMENT ON FUNCTION cbf.drop_recommender IS
'Drop a recommender and its model. Refuses while other objects depend on it; never touches the items or interactions.';
