-- Run a newer script of functions over an older one. CREATE OR REPLACE alone would leave behind each routine that is
-- gone or has another signature. Those that stay keep their identity, and so their grants and what depends on them.
-- It calls nothing of cbf's, as it upgrades that schema too.
CREATE OR REPLACE FUNCTION cbf._rerun(script text, schemas text[]) RETURNS void
LANGUAGE plpgsql SET client_min_messages = warning AS $$
DECLARE
    list_routines constant text := $query$
        SELECT coalesce(jsonb_object_agg(
            concat_ws(
                ' ', o.name, p.prokind, pg_get_function_identity_arguments(p.oid), p.pronargdefaults,
                pg_get_function_result(p.oid)
            ),
            p.oid::bigint
        ), '{}')
        FROM pg_proc AS p, pg_namespace AS n, format('%I.%s', n.nspname, p.proname) AS o (name)
        WHERE n.oid = p.pronamespace AND n.nspname = ANY($2) AND o.name <> 'cbf._rerun'
            AND (o.name ~ '^cbf(_|\._)' OR strpos($1, 'FUNCTION ' || o.name || '(') + strpos($1, 'PROCEDURE ' || o.name || '(') > 0)
    $query$;
    set_aside constant text := $query$
        SELECT coalesce(string_agg(format('ALTER ROUTINE %s RENAME TO %I', p.oid::regprocedure, 'old_' || p.oid), ';'), '')
        FROM pg_proc AS p WHERE p.oid IN (SELECT r.value::oid FROM jsonb_each_text($1) AS r)
    $query$;
    present jsonb;
    wanted jsonb;
    stale jsonb;
    commands text;
    users text;
BEGIN
    EXECUTE list_routines INTO present USING script, schemas;
    -- A rehearsal without the present routines, rolled back, shows which ones the script makes.
    BEGIN
        EXECUTE set_aside INTO commands USING present;
        EXECUTE commands;
        EXECUTE script;
        EXECUTE list_routines INTO wanted USING script, schemas;
        RAISE SQLSTATE 'UNDO0';
    EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
        stale := present - ARRAY(SELECT jsonb_object_keys(wanted));
    END;

    EXECUTE set_aside INTO commands USING stale;
    EXECUTE commands;
    EXECUTE script;
    IF stale <> '{}' THEN
        BEGIN
            EXECUTE (SELECT 'DROP ROUTINE ' || string_agg(s.value::oid::regprocedure::text, ', ') FROM jsonb_each_text(stale) AS s);
        EXCEPTION WHEN dependent_objects_still_exist THEN
            GET STACKED DIAGNOSTICS users = PG_EXCEPTION_DETAIL;
            RAISE dependent_objects_still_exist USING
                MESSAGE = 'the upgrade changes the signature of a function that other objects depend on',
                DETAIL = users,
                HINT = 'Drop those, upgrade, and create them again.';
        END;
    END IF;
END
$$;
