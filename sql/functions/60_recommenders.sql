-- Creating, changing and dropping recommenders. Each one keeps its own definition, in the schema cbf_NAME beside its
-- model, so the extension owns no data and whoever may create a schema may create a recommender.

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

-- One of the scripts of sql/recommender, with its tokens replaced.
CREATE OR REPLACE FUNCTION cbf._filled(script text, definition jsonb) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    token text;
    replacement text;
BEGIN
    FOR token, replacement IN VALUES
        ('_api_', quote_ident(definition ->> 'name')),
        ('_model_', quote_ident('cbf_' || (definition ->> 'name'))),
        ('_item_key_', (definition ->> 'item_type')::regtype::text),
        ('_user_key_', (definition ->> 'user_type')::regtype::text),
        ('_tenant_key_', (definition ->> 'tenant_type')::regtype::text),
        ('_vector_', (SELECT e.extnamespace::regnamespace::text FROM pg_extension AS e WHERE e.extname = 'vector'))
    LOOP
        script := regexp_replace(script, '\m' || token || '\M', replace(replacement, '\', '\\'), 'g');
    END LOOP;
    RETURN script;
END
$$;

-- Check a definition against the relations as they are, and fill in the types of its keys.
CREATE OR REPLACE FUNCTION cbf._checked(definition jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    items regclass := cbf._relation(definition ->> 'items', 'items');
    log regclass := cbf._relation(definition ->> 'interactions', 'interactions');
    item_type text := cbf._key_type(items, definition ->> 'item_key', 'item_key');
    tenant_column text := definition #>> '{options, tenant_column}';
    options jsonb;
BEGIN
    PERFORM cbf._check_fields(items, definition -> 'fields');
    -- Null stands for the default of any option.
    PERFORM cbf._check(definition -> 'options', '{"type": "object"}', 'options');
    PERFORM cbf._check_options(jsonb_set(definition, '{options}', (definition -> 'options') - ARRAY(
        SELECT o.key FROM jsonb_each(definition -> 'options') AS o
        WHERE o.value = 'null' AND cbf._settings() #> '{$defs, RecommenderOptions, properties}' ? o.key
    )));
    IF cbf._key_type(log, definition ->> 'item_column', 'item_column') <> item_type THEN
        RAISE datatype_mismatch USING
            MESSAGE = format(
                'item_column "%s" is of type %s, but the key of %s is of type %s', definition ->> 'item_column',
                (cbf._column(log, definition ->> 'item_column')).type, cbf._qualified(items), item_type
            ),
            HINT = 'Give the column that refers to the items, or a view that casts it.';
    END IF;
    -- A null option is one left out, but a null inside `eligible` is a condition.
    SELECT jsonb_object_agg(o.key, CASE o.key WHEN 'eligible' THEN o.value ELSE jsonb_strip_nulls(o.value) END)
    INTO options FROM jsonb_each(definition -> 'options') AS o WHERE o.value <> 'null';
    RETURN definition || jsonb_build_object(
        'items', cbf._qualified(items),
        'interactions', cbf._qualified(log),
        'options', coalesce(options, '{}'),
        'item_type', item_type,
        'user_type', cbf._key_type(log, definition ->> 'user_column', 'user_column'),
        'tenant_type', CASE WHEN tenant_column IS NULL THEN 'text'
            ELSE cbf._key_type(items, tenant_column, 'tenant_column') END
    );
END
$$;

-- The function script without its views and policies, as replacing those would lock readers out.
CREATE OR REPLACE FUNCTION cbf._unguarded_script() RETURNS text
LANGUAGE sql IMMUTABLE
RETURN regexp_replace(cbf._function_script(), '^(CREATE OR REPLACE VIEW|DROP POLICY|CREATE POLICY)[^;]*;', '', 'gw');

-- Bring a recommender's schemas from nothing, or from an earlier release, to this one. `version` counts the table
-- scripts that have run, and `guards` tells whether the views and policies have changed.
-- The timeout is below the usual deadlock_timeout, so that a clash with a reader ends the upgrade and not the read.
CREATE OR REPLACE FUNCTION cbf._build(definition jsonb) RETURNS jsonb
LANGUAGE plpgsql SET lock_timeout = '500ms' AS $$
DECLARE
    name text := definition ->> 'name';
    done int := coalesce((definition -> 'version')::int, 0);
    known oid[] := ARRAY(SELECT m.oid FROM cbf._members(name) AS m);
    current jsonb := jsonb_build_object('release', cbf._release(), 'version', cardinality(cbf._table_scripts()), 'guards', (
        SELECT hashtextextended(string_agg(g::text, ''), 0)::text
        FROM regexp_matches(cbf._function_script(), '^CREATE (?:OR REPLACE VIEW|POLICY)[^;]*', 'gw') AS g
    ));
    script text := format('SELECT cbf._bind(%L);', definition || current) || cbf._filled(
        CASE WHEN definition @> (current - 'release') THEN cbf._unguarded_script() ELSE cbf._function_script() END, definition
    );
BEGIN
    IF string_to_array(definition ->> 'release', '.')::int[] > string_to_array(cbf._release(), '.')::int[] THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('recommender "%s" is from cbf %s, and this is %s', name, definition ->> 'release', cbf._release()),
            HINT = 'Upgrade cbf first: pycbf upgrade, or ALTER EXTENSION cbf UPDATE.';
    END IF;
    EXECUTE cbf._filled(array_to_string((cbf._table_scripts())[done + 1:], E'\n'), definition);
    IF done = 0 THEN
        EXECUTE script;
    ELSE
        PERFORM cbf._rerun(script, ARRAY[name, 'cbf_' || name]);
    END IF;
    PERFORM cbf._secure(name, known);
    RETURN definition || current;
END
$$;

-- Store a definition, and write the recommender's functions for it. That is done as its owner, whoever asks.
CREATE OR REPLACE FUNCTION cbf._define(definition jsonb) RETURNS void
LANGUAGE plpgsql SET client_min_messages = warning AS $$
DECLARE
    caller text := current_setting('role');
    owner text := nullif(pg_get_userbyid(cbf._owner(definition ->> 'name')), current_user);
BEGIN
    IF owner IS NOT NULL THEN
        PERFORM set_config('role', owner, TRUE);
    END IF;
    IF definition ->> 'release' = cbf._release() THEN
        PERFORM cbf._bind(definition);
        EXECUTE cbf._filled(cbf._unguarded_script(), definition);
    ELSE
        definition := cbf._build(definition);
    END IF;
    EXECUTE format('CALL %I.define($1)', 'cbf_' || (definition ->> 'name')) USING definition;
    IF owner IS NOT NULL THEN
        PERFORM set_config('role', caller, TRUE);
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION cbf._primary_key(relation regclass) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    key text := (
        SELECT a.attname FROM pg_constraint AS c, pg_attribute AS a
        WHERE c.conrelid = relation AND c.contype = 'p' AND a.attrelid = relation AND c.conkey = ARRAY[a.attnum]
    );
BEGIN
    IF key IS NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s has no primary key of one column', cbf._qualified(relation)),
            HINT = 'Name the column that identifies an item in item_key.';
    END IF;
    RETURN key;
END
$$;

CREATE OR REPLACE FUNCTION cbf.create_recommender(
    name text,
    items text,
    interactions text,
    user_column text DEFAULT 'user_id',
    item_column text DEFAULT 'item_id',
    rating_column text DEFAULT NULL,
    time_column text DEFAULT NULL,
    item_key text DEFAULT NULL,
    fields jsonb DEFAULT NULL,
    options jsonb DEFAULT '{}'
) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    relation regclass := cbf._relation(items, 'items');
    definition jsonb;
    taken text := (
        SELECT n.nspname FROM pg_namespace AS n WHERE n.nspname::text IN (name, 'cbf_' || name)
        ORDER BY length(n.nspname) LIMIT 1
    );
BEGIN
    IF (name COLLATE "C" ~ '^(?!pg_|cbf_)[a-z][a-z0-9_]{0,58}$') IS NOT TRUE THEN
        RAISE invalid_name USING
            MESSAGE = format('"%s" cannot be the name of a recommender', name),
            HINT = 'Use up to 59 of a-z, 0-9 and _, starting with a letter and not with pg_ or cbf_.';
    ELSIF taken IS NOT NULL THEN
        RAISE duplicate_schema USING
            MESSAGE = format('schema "%s" already exists', taken),
            HINT = 'Choose another name; change an existing recommender with cbf.alter_recommender().';
    END IF;

    item_key := coalesce(item_key, cbf._primary_key(relation));
    fields := coalesce(fields, cbf._inferred_fields(relation, array_remove(ARRAY[
        item_key, options ->> 'tenant_column', options ->> 'group_column', options ->> 'item_time_column'
    ], NULL)));
    definition := cbf._checked(jsonb_build_object(
        'name', name, 'items', items, 'item_key', item_key, 'fields', fields, 'options', coalesce(options, '{}'),
        'interactions', interactions, 'user_column', user_column, 'item_column', item_column,
        'rating_column', rating_column, 'time_column', time_column
    ));

    EXECUTE format('CREATE SCHEMA %I; CREATE SCHEMA %I', name, 'cbf_' || name);
    PERFORM cbf._secure(name, '{}');
    PERFORM cbf._define(definition);
    IF cbf._missing_index(definition) IS NOT NULL THEN
        RAISE NOTICE 'an index is missing, and every call reads a whole table until it is there'
            USING HINT = cbf._missing_index(definition);
    END IF;
END
$$;

COMMENT ON FUNCTION cbf.create_recommender IS
'Create the schema `name`, with recommend() and its kin, over tables of items and interactions. Then run: pycbf fit NAME';

-- A definition with its fields replaced and its options merged, checked.
CREATE OR REPLACE FUNCTION cbf._changed(was jsonb, fields jsonb, options jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
BEGIN
    PERFORM cbf._check(coalesce(options, '{}'), '{"type": "object"}', 'options');
    RETURN cbf._checked(was || jsonb_build_object(
        'fields', coalesce(fields, was -> 'fields'), 'options', (was -> 'options') || coalesce(options, '{}')
    ));
END
$$;

CREATE OR REPLACE FUNCTION cbf.alter_recommender(name text, fields jsonb DEFAULT NULL, options jsonb DEFAULT NULL)
RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    was jsonb := cbf._owned(name);
    definition jsonb := cbf._changed(was, fields, options);
BEGIN
    IF definition #> '{options, tenant_column}' IS DISTINCT FROM was #> '{options, tenant_column}' THEN
        RAISE feature_not_supported USING
            MESSAGE = 'tenant_column cannot be changed',
            HINT = 'Use cbf.rebind(), and then fit again.';
    ELSIF definition - 'fields' - 'options' <> was - 'fields' - 'options' THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('a key of recommender "%s" has changed its type', name),
            HINT = format('Run SELECT cbf.rebind(%L), and then fit again.', name);
    END IF;
    PERFORM cbf._define(definition);
    IF definition -> 'fields' <> was -> 'fields'
        OR options ?| ARRAY(SELECT jsonb_array_elements_text(cbf._settings() -> 'trained'))
    THEN
        RAISE NOTICE 'fields, and options that need training, count from the next fit'
            USING HINT = format('Run: pycbf fit %s', name);
    END IF;
END
$$;

COMMENT ON FUNCTION cbf.alter_recommender IS
'Replace a recommender''s fields (from the next fit), or change the options given (at once; null removes one).';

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

CREATE OR REPLACE VIEW cbf.recommenders AS
SELECT d.*
FROM cbf._names() AS n (name), jsonb_to_record(cbf._definition(n.name)) AS d (
    name text, items text, item_key text, fields jsonb, interactions text, user_column text, item_column text,
    rating_column text, time_column text, options jsonb, item_type text, user_type text, release text
);

COMMENT ON VIEW cbf.recommenders IS 'The recommenders that you may use, and what each is bound to.';

DO $$
BEGIN
    -- The schema may have been made for the installer by someone else.
    IF pg_has_role((SELECT n.nspowner FROM pg_namespace AS n WHERE n.nspname = 'cbf'), 'USAGE') THEN
        COMMENT ON SCHEMA cbf IS 'Creates and manages recommenders. Start with cbf.create_recommender().';
    END IF;
END
$$;

GRANT USAGE ON SCHEMA cbf TO public;
GRANT SELECT ON cbf.recommenders TO public;
