-- Who may do what. A recommender's owner runs its jobs; other roles read it, through its policies.

-- A recommender's schemas and what cbf has put in them. `kind` is the word that GRANT takes.
CREATE OR REPLACE FUNCTION cbf._members(name text)
RETURNS TABLE (oid oid, kind text, type text, identity text, acl aclitem[], is_shared boolean)
LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH members (classid, oid, schema, own_name, kind, acl, is_shared) AS (
        SELECT n.tableoid, n.oid, n.oid AS schema, NULL::name, 'SCHEMA', n.nspacl, TRUE FROM pg_namespace AS n
        UNION ALL
        SELECT
            c.tableoid, c.oid, c.relnamespace, c.relname, 'TABLE', c.relacl,
            CASE c.relkind
                WHEN 'r' THEN NOT c.relrowsecurity OR EXISTS (SELECT 1 FROM pg_policy AS p WHERE p.polrelid = c.oid)
                ELSE coalesce('security_barrier=true' = ANY(c.reloptions), FALSE)
            END
        FROM pg_class AS c WHERE c.relkind IN ('r', 'v', 'm')
        UNION ALL
        SELECT p.tableoid, p.oid, p.pronamespace, p.proname, 'ROUTINE', p.proacl, p.prokind = 'f' AND NOT p.prosecdef
        FROM pg_proc AS p
        UNION ALL
        SELECT t.tableoid, t.oid, t.typnamespace, t.typname, 'TYPE', t.typacl, TRUE
        FROM pg_type AS t INNER JOIN pg_class AS c ON t.typrelid = c.oid WHERE c.relkind = 'c'
    )

    SELECT m.oid, m.kind, o.type, o.identity, m.acl, m.is_shared
    FROM members AS m, pg_identify_object(m.classid, m.oid, 0) AS o
    WHERE m.schema = to_regnamespace(quote_ident('cbf_' || _members.name)) OR (
        m.schema = to_regnamespace(quote_ident(_members.name)) AND (m.own_name IS NULL OR m.own_name IN (SELECT cbf._own_names()))
    );
END;

CREATE OR REPLACE FUNCTION cbf._grantee(role oid) RETURNS text
LANGUAGE sql STABLE
RETURN CASE role WHEN 0 THEN 'PUBLIC' ELSE role::regrole::text END;

CREATE OR REPLACE FUNCTION cbf._role(role text) RETURNS oid
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF lower(role) = 'public' THEN
        RETURN 0;
    ELSIF NOT EXISTS (SELECT FROM pg_roles AS r WHERE r.rolname = role) THEN
        RAISE undefined_object USING
            MESSAGE = format('there is no role "%s"', role),
            HINT = 'Give its name without quotes around it, or create it with CREATE ROLE.';
    END IF;
    RETURN quote_ident(role)::regrole;
END
$$;

CREATE OR REPLACE FUNCTION cbf._grant(name text, role oid, except_for oid[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE (
        SELECT coalesce(string_agg(format('GRANT %s ON %s %s TO %s', CASE
            WHEN m.identity = format('cbf_%s.encoder', name) THEN 'SELECT (fields, dense_spans)'
            WHEN m.kind = 'TABLE' THEN 'SELECT'
            WHEN m.kind = 'ROUTINE' THEN 'EXECUTE'
            ELSE 'USAGE'
        END, m.kind, m.identity, cbf._grantee(role)), ';'), '')
        FROM cbf._members(name) AS m WHERE m.is_shared AND m.oid <> ALL(except_for)
    );
END
$$;

-- Close what has been created since `known` was listed, whatever the default privileges gave away. Then open what is
-- safe to the roles that use the recommender. Grants that an administrator has changed on older objects stay.
CREATE OR REPLACE FUNCTION cbf._secure(name text, known oid[]) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    aggregates constant text[] := '{definition, state, blends, evaluations}';
BEGIN
    EXECUTE (
        SELECT coalesce(string_agg(format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', m.identity), ';'), '')
        FROM cbf._members(name) AS m
        WHERE m.type = 'table' AND m.oid <> ALL(known) AND split_part(m.identity, '.', 2) <> ALL(aggregates)
    );
    EXECUTE (
        SELECT coalesce(string_agg(format('REVOKE ALL ON %s %s FROM %s', m.kind, m.identity, cbf._grantee(g.role)), ';'), '')
        FROM cbf._members(name) AS m, LATERAL (SELECT a.grantee FROM aclexplode(m.acl) AS a UNION SELECT 0) AS g (role)
        WHERE m.oid <> ALL(known) AND g.role <> cbf._owner(name) AND (m.kind IN ('SCHEMA', 'TABLE') OR NOT m.is_shared)
    );
    PERFORM cbf._grant(name, a.grantee, known)
    FROM pg_namespace AS n, aclexplode(n.nspacl) AS a
    WHERE n.nspname = 'cbf_' || name AND a.privilege_type = 'USAGE' AND a.grantee <> n.nspowner;
END
$$;

-- Who reads the application's relations is not cbf's decision, so this only says what is missing.
CREATE OR REPLACE FUNCTION cbf._note_unreadable(definition jsonb, role oid) RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
    missing text := (
        SELECT string_agg(r.name, ', ') FROM unnest(ARRAY[definition ->> 'items', definition ->> 'interactions']) AS r (name)
        WHERE NOT has_any_column_privilege(role, to_regclass(r.name), 'SELECT')
    );
BEGIN
    IF missing IS NOT NULL THEN
        RAISE NOTICE '% also has to read %', cbf._grantee(role), missing
            USING HINT = format('GRANT SELECT ON %s TO %s;', missing, cbf._grantee(role));
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION cbf.grant_usage(name text, role text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    definition jsonb := cbf._owned(name);
BEGIN
    PERFORM cbf._grant(name, cbf._role(role), '{}');
    PERFORM cbf._note_unreadable(definition, cbf._role(role));
END
$$;

COMMENT ON FUNCTION cbf.grant_usage IS
'Let a role call a recommender''s read functions. It sees no more through them than the items and interactions show it.';

CREATE OR REPLACE FUNCTION cbf.revoke_usage(name text, role text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    PERFORM cbf._owned(name);
    IF cbf._role(role) = cbf._owner(name) THEN
        RAISE invalid_grant_operation USING
            MESSAGE = format('role "%s" owns recommender "%s"', role, name),
            HINT = 'Hand it to another role with cbf.set_owner().';
    END IF;
    -- Without the schemas, what PostgreSQL gives everyone on functions and types is of no use.
    EXECUTE (
        SELECT string_agg(format('REVOKE ALL ON %s %s FROM %s', m.kind, m.identity, cbf._grantee(cbf._role(role))), ';')
        FROM cbf._members(name) AS m WHERE cbf._role(role) <> 0 OR m.kind IN ('SCHEMA', 'TABLE')
    );
END
$$;

COMMENT ON FUNCTION cbf.revoke_usage IS 'Take back all that a role was granted on a recommender.';

CREATE OR REPLACE FUNCTION cbf.set_owner(name text, role text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    definition jsonb := cbf._owned(name);
    owner oid := cbf._role(role);
BEGIN
    IF owner = 0 OR NOT (pg_has_role(owner, 'USAGE') AND pg_has_role(owner, 'SET')) THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('role %I is not a member of "%s"', current_user, role),
            HINT = format('Name a role of which it is, or run: GRANT %I TO %I;', role, current_user);
    END IF;
    EXECUTE (
        SELECT string_agg(format('ALTER %s %s OWNER TO %I', m.kind, m.identity, role), ';' ORDER BY m.kind <> 'SCHEMA')
        FROM cbf._members(name) AS m
    );
    PERFORM cbf._note_unreadable(definition, owner);
END
$$;

COMMENT ON FUNCTION cbf.set_owner IS
'Hand a recommender to the role that runs its jobs. That role needs no more than SELECT on the items and interactions.';
