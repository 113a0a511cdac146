-- Following the application's migrations, and cbf's own.

-- Empty the two schemas, keeping their grants and the embeddings, which may have been paid for. Then build afresh.
CREATE OR REPLACE FUNCTION cbf._rebuild(definition jsonb) RETURNS void
LANGUAGE plpgsql SET client_min_messages = warning AS $$
DECLARE
    name text := definition ->> 'name';
    drops text := (
        SELECT string_agg(format('DROP %s IF EXISTS %s CASCADE', m.type, m.identity), ';' ORDER BY m.kind)
        FROM cbf._members(name) AS m WHERE m.kind <> 'SCHEMA'
    );
BEGIN
    PERFORM cbf._refuse_dependents(name);
    EXECUTE format('CREATE TABLE %1$I.carried AS TABLE %1$I.embeddings', 'cbf_' || name);
    EXECUTE drops;
    PERFORM cbf._define(definition - 'release' - 'guards' - 'version');
    EXECUTE format('INSERT INTO %1$I.embeddings TABLE %1$I.carried; DROP TABLE %1$I.carried', 'cbf_' || name);
END
$$;

CREATE OR REPLACE FUNCTION cbf.rebind(
    name text,
    items text DEFAULT NULL,
    interactions text DEFAULT NULL,
    user_column text DEFAULT NULL,
    item_column text DEFAULT NULL,
    rating_column text DEFAULT NULL,
    time_column text DEFAULT NULL,
    item_key text DEFAULT NULL,
    fields jsonb DEFAULT NULL,
    options jsonb DEFAULT NULL
) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    was jsonb := cbf._owned(name);
    definition jsonb := cbf._changed(was || jsonb_strip_nulls(jsonb_build_object(
        'items', items, 'interactions', interactions, 'user_column', user_column, 'item_column', item_column,
        'item_key', item_key
    )) || jsonb_build_object(
        'rating_column', nullif(coalesce(rating_column, was ->> 'rating_column'), ''),
        'time_column', nullif(coalesce(time_column, was ->> 'time_column'), '')
    ), fields, options);
    keeps_keys boolean := (definition -> 'options' ? 'tenant_column') = (was -> 'options' ? 'tenant_column') AND (
        SELECT bool_and(definition -> k = was -> k) FROM unnest('{item_type, user_type, tenant_type}'::text[]) AS k
    );
BEGIN
    IF NOT keeps_keys THEN
        PERFORM cbf._rebuild(definition);
        RAISE NOTICE 'the keys have changed, so recommender "%" is no longer fitted', name
            USING HINT = format('Run: pycbf fit %s', name);
        RETURN;
    END IF;
    PERFORM cbf._define(definition);
    IF definition -> 'fields' <> was -> 'fields' THEN
        RAISE NOTICE 'the new fields count from the next fit' USING HINT = format('Run: pycbf fit %s', name);
    END IF;
END
$$;

COMMENT ON FUNCTION cbf.rebind IS
'Follow a renamed or retyped table or column. What is left out stays; an empty rating_column or time_column removes it.';

CREATE OR REPLACE PROCEDURE cbf.upgrade_recommenders()
LANGUAGE plpgsql AS $$
DECLARE
    name text;
BEGIN
    FOR name IN SELECT n FROM cbf._names() AS n WHERE cbf._definition(n) ->> 'release' <> cbf._release() LOOP
        IF pg_has_role(cbf._owner(name), 'USAGE') THEN
            PERFORM cbf._define(cbf._owned(name));
            RAISE NOTICE 'upgraded recommender "%" to %', name, cbf._release();
        ELSE
            RAISE WARNING 'recommender "%" was not upgraded', name
                USING HINT = format('Call this again as its owner, %s.', cbf._owner(name));
        END IF;
    END LOOP;
END
$$;

COMMENT ON PROCEDURE cbf.upgrade_recommenders IS
'Bring each recommender that you own to this version of cbf, keeping its model. Call it after ALTER EXTENSION cbf UPDATE.';
