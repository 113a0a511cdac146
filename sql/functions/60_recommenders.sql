-- Creating and changing recommenders.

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
