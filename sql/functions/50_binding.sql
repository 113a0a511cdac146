-- The binding: the few generated functions through which a recommender reads the application's relations.
-- They have string bodies, so they hold no dependency that would block the application's migrations. They take the
-- key as an argument, so it is compared in the column's own type and collation, where the index is.

CREATE OR REPLACE FUNCTION cbf._check_options(definition jsonb) RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
    options jsonb := definition -> 'options';
    given jsonb;
    pair text[];
BEGIN
    PERFORM cbf._check(options, cbf._settings() #> '{properties, options}', 'options');
    given := jsonb_strip_nulls(definition || options || jsonb_build_object(
        'seen.events', options #> '{seen, events}', 'seen.for', options #> '{seen, for}'
    ));
    FOREACH pair SLICE 1 IN ARRAY ARRAY[
        ['like_threshold', 'rating_column'], ['dislike_threshold', 'rating_column'],
        ['event_weights', 'event_column'], ['seen.events', 'event_column'], ['max_age', 'item_time_column'],
        ['half_life', 'time_column'], ['history_window', 'time_column'], ['max_history', 'time_column'],
        ['popular_window', 'time_column'], ['seen.for', 'time_column']
    ] LOOP
        IF given ? pair[1] AND NOT given ? pair[2] THEN
            RAISE invalid_parameter_value USING
                MESSAGE = format('option %s needs %s', pair[1], pair[2]),
                HINT = format('Give %s, or leave %s out.', pair[2], pair[1]);
        END IF;
    END LOOP;
    IF given -> 'dislike_threshold' >= given -> 'like_threshold' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'dislike_threshold is not below like_threshold',
            HINT = 'A rating at or below dislike_threshold is a dislike, so it cannot also be a like.';
    END IF;
END
$$;

-- SQL for what a row of the items says about itself.
CREATE OR REPLACE FUNCTION cbf._item_expressions(definition jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    items regclass := cbf._relation(definition ->> 'items', 'items');
    options jsonb := definition -> 'options';
    born text := CASE WHEN options ? 'item_time_column'
        THEN cbf._time_column(items, options ->> 'item_time_column', 'item_time_column') END;
BEGIN
    RETURN jsonb_build_object(
        'key', (cbf._column(items, definition ->> 'item_key')).expression,
        -- The key as the model's tables have it, and so in the order in which ties break.
        'id', format('%s::%s', (cbf._column(items, definition ->> 'item_key')).expression, CASE definition ->> 'item_type'
            WHEN 'text' THEN 'text COLLATE "default"' ELSE definition ->> 'item_type' END),
        'tenant_key', CASE WHEN options ? 'tenant_column' THEN (cbf._column(items, options ->> 'tenant_column')).expression END,
        'tenant', CASE WHEN options ? 'tenant_column' THEN cbf._text_column(items, options ->> 'tenant_column')
            ELSE '''''::text' END,
        'group', CASE WHEN options ? 'group_column' THEN cbf._text_column(items, options ->> 'group_column')
            ELSE 'NULL::text' END,
        'born', coalesce(born, 'NULL::timestamptz'),
        'eligible', cbf._filter(items, coalesce(options -> 'eligible', '{}'), definition -> 'fields'),
        'unexpired', CASE WHEN options ? 'max_age'
            THEN format('(%1$s >= now() - %2$L::interval OR %1$s IS NULL)', born, options ->> 'max_age')
            ELSE 'true' END
    );
END
$$;

-- SQL for each field: as the jobs read it, and as it goes into the digest that tells whether an item has changed.
CREATE OR REPLACE FUNCTION cbf._field_expressions(relation regclass, fields jsonb)
RETURNS TABLE (name text, value text, hashable text)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT
        f.name,
        CASE
            WHEN c.family = 'vector' THEN c.expression || '::real[]'
            WHEN c.family = 'time' THEN format('CASE WHEN isfinite(%1$s) THEN %1$s END', c.expression)
            WHEN c.family = 'text' OR (c.family = 'other' AND c.type <> 'bytea'::regtype) THEN c.expression || '::text'
            WHEN c.family = 'array' AND c.type <> ALL('{int2[], int4[], int8[], real[], float8[], numeric[]}'::regtype[])
                THEN c.expression || '::text[]'
            ELSE c.expression
        END AS value,
        -- Some types have no hash, and that of a numeric, in JSON too, ignores its sign.
        c.expression || CASE
            WHEN c.family IN ('vector', 'other', 'json') OR c.type = ANY('{numeric, numeric[]}'::regtype[]) THEN '::text'
            ELSE ''
        END AS hashable
    FROM jsonb_object_keys(fields) AS f (name), cbf._column(relation, f.name) AS c;
END;

-- The policies compare the keys that the binding returns, so no type of the caller's may stand in for theirs.
CREATE OR REPLACE FUNCTION cbf._key_cast(type text) RETURNS text
LANGUAGE sql IMMUTABLE
RETURN CASE type WHEN 'bigint' THEN type ELSE 'pg_catalog.' || type END;

CREATE OR REPLACE FUNCTION cbf._items_body(definition jsonb, item jsonb) RETURNS text
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT format(
        'SELECT %1$s::%2$s, %3$s, %4$s, %5$s, %6$s, %7$s FROM %8$s AS i WHERE ($1 AND %1$s IS NOT NULL) OR %1$s = $2',
        item ->> 'key', cbf._key_cast(definition ->> 'item_type'), item ->> 'tenant', item ->> 'group', item ->> 'born',
        item ->> 'eligible', item ->> 'unexpired', definition ->> 'items'
    );
END;

CREATE OR REPLACE FUNCTION cbf._interactions_body(definition jsonb) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    log regclass := cbf._relation(definition ->> 'interactions', 'interactions');
    options jsonb := definition -> 'options';
    who text := (cbf._column(log, definition ->> 'user_column')).expression;
    what text := (cbf._column(log, definition ->> 'item_column')).expression;
    tenant text := '''''::text';
    joined text := '';
    rating text;
    moment text;
    event text;
    strength text;
    hides text;
    recent text;
BEGIN
    IF definition ->> 'rating_column' IS NOT NULL THEN
        rating := cbf._column_for(log, definition ->> 'rating_column', 'rating_column', '{number, boolean}');
        rating := format('CASE WHEN abs(%1$s::float8) < 1e30 THEN %1$s::float8 END', rating || CASE (cbf._column(log, definition ->> 'rating_column')).type
            WHEN 'boolean'::regtype THEN '::int' WHEN 'real'::regtype THEN '::numeric' ELSE '' END);
    END IF;
    IF definition ->> 'time_column' IS NOT NULL THEN
        moment := cbf._time_column(log, definition ->> 'time_column', 'time_column');
    END IF;
    IF options ? 'event_column' THEN
        event := cbf._text_column(log, options ->> 'event_column');
    END IF;
    IF options ? 'weight_column' THEN
        -- NULL, NaN and numbers that would overflow a square count 0.
        strength := format(
            'CASE WHEN abs(%1$s::float8) BETWEEN 1e-15 AND 1e15 THEN %1$s::float8 ELSE 0 END',
            cbf._column_for(log, options ->> 'weight_column', 'weight_column', '{number}')
        );
    END IF;
    IF options ? 'event_weights' THEN
        strength := concat_ws(' * ', strength, format(
            'coalesce((%L::jsonb -> %s)::float8, 0)', options -> 'event_weights', event
        ));
    END IF;
    IF options #> '{seen, events}' IS NOT NULL THEN
        hides := format('coalesce(%L::jsonb ? %s, false)', options #> '{seen, events}', event);
    END IF;
    IF options #> '{seen, for}' IS NOT NULL THEN
        hides := concat_ws(' AND ', hides, format(
            'coalesce(%s >= now() - %L::interval, true)', moment, options #>> '{seen, for}'
        ));
    END IF;
    IF options ? 'history_window' THEN
        recent := format('coalesce(%s >= now() - %L::interval, true)', moment, options ->> 'history_window');
    END IF;
    IF options ? 'tenant_column' THEN
        -- An interaction belongs to the tenant of its item.
        tenant := 'item.tenant';
        joined := format(', cbf_%s.items(false, %s) AS item', definition ->> 'name', what);
    END IF;

    RETURN format(
        'SELECT %1$s::%2$s, %3$s::%4$s, %5$s, %6$s, %7$s, %8$s, %9$s, %10$s, '
        -- A record's hash is linear in its columns: unless hashed again, two rows that swap ratings would keep their sum.
        'pg_catalog.hashfloat8extended(pg_catalog.hash_record_extended(ROW(%11$s), %15$s)::float8, 0) '
        'FROM %12$s AS i%13$s WHERE (($1 AND %1$s IS NOT NULL) OR %1$s = $2) AND %3$s IS NOT NULL '
        'AND (($1 AND %5$s IS NOT NULL) OR %14$s)',
        who, cbf._key_cast(definition ->> 'user_type'), what, cbf._key_cast(definition ->> 'item_type'), tenant,
        coalesce(rating, 'NULL::float8'), coalesce(moment, 'NULL::timestamptz'), coalesce(strength, '1::float8'),
        coalesce(hides, 'true'), coalesce(recent, 'true'),
        concat_ws(', ', what, rating, moment, strength, hides, recent),
        definition ->> 'interactions', joined, CASE joined WHEN '' THEN 'true' ELSE 'item.tenant = $3' END,
        hashtext(options::text)
    );
END
$$;

CREATE OR REPLACE FUNCTION cbf._bind(definition jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    model text := 'cbf_' || (definition ->> 'name');
    item jsonb := cbf._item_expressions(definition);
BEGIN
    EXECUTE format(
        'CREATE OR REPLACE FUNCTION %I.binding() RETURNS jsonb LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN %L::jsonb',
        model, definition || jsonb_build_object('item', item)
    );
    EXECUTE format(
        'CREATE OR REPLACE FUNCTION %1$I.items(all_items boolean, one_item %2$s) RETURNS TABLE (item_id %2$s, '
        'tenant text, group_key text, born_at timestamptz, eligible boolean, unexpired boolean) '
        'LANGUAGE sql STABLE PARALLEL RESTRICTED AS %3$L',
        model, definition ->> 'item_type', cbf._items_body(definition, item)
    );
    -- `mark` hashes the options and all that counts in a row, so the sum of a user's marks tells whether anything changed.
    EXECUTE format(
        'CREATE OR REPLACE FUNCTION %1$I.interactions(all_users boolean, one_user %2$s, one_tenant text) '
        'RETURNS TABLE (user_id %2$s, item_id %3$s, tenant text, rating float8, happened_at timestamptz, '
        'strength float8, hides boolean, recent boolean, mark bigint) LANGUAGE sql STABLE PARALLEL RESTRICTED AS %4$L',
        model, definition ->> 'user_type', definition ->> 'item_type', cbf._interactions_body(definition)
    );
END
$$;

-- The statements that create the indexes that every call needs, where a bound table lacks one.
CREATE OR REPLACE FUNCTION cbf._missing_index(definition jsonb) RETURNS text
LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH needed (relation, key, included) AS (
        VALUES
            (definition ->> 'items', definition ->> 'item_key', NULL),
            (
                definition ->> 'interactions', definition ->> 'user_column', ARRAY[
                    definition ->> 'item_column', definition ->> 'rating_column', definition ->> 'time_column',
                    definition #>> '{options, event_column}', definition #>> '{options, weight_column}'
                ]
            )
    )

    SELECT
        string_agg(format(
            'CREATE INDEX%s ON %s (%I)%s;',
            CASE c.relkind WHEN 'p' THEN '' ELSE ' CONCURRENTLY' END, n.relation, a.attname,
            (
                SELECT ' INCLUDE (' || string_agg(quote_ident(o.attname), ', ' ORDER BY o.attnum) || ')'
                FROM pg_attribute AS o WHERE o.attrelid = c.oid AND o.attname = ANY(n.included)
            )
        ), ' ' ORDER BY n.relation)
    FROM needed AS n
    INNER JOIN pg_class AS c ON c.oid = to_regclass(n.relation)
    INNER JOIN pg_attribute AS a ON c.oid = a.attrelid AND n.key = a.attname
    WHERE c.relkind IN ('r', 'p', 'm') AND NOT EXISTS (
        SELECT 1 FROM pg_index AS x
        WHERE x.indrelid = c.oid AND x.indkey[0] = a.attnum AND x.indisvalid AND x.indpred IS NULL
    );
END;
