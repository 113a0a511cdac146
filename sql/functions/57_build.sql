-- Making a recommender's tables and functions from the scripts of sql/recommender.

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
