-- Compiling `filter`, `boost` and `max_per` to SQL over the alias `i`. Names reach the result only through %I
-- and values only through %L.

-- An integer column can be compared with a number that it cannot hold, such as 2.5, unless `exactly`.
CREATE OR REPLACE FUNCTION cbf._literal(value jsonb, type regtype, name text, exactly boolean DEFAULT FALSE) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    written text := value #>> '{}';
    is_number boolean := type = ANY('{int2, int4, int8, float4, float8, numeric}'::regtype[]);
    json_type text := jsonb_typeof(value);
BEGIN
    -- The type's name is not held in a variable, as pg_input_is_valid would keep the first one that it saw.
    IF pg_input_is_valid(written, format_type(type, -1)) AND json_type = ANY(CASE
        WHEN is_number THEN '{number, string}' WHEN type = 'boolean'::regtype THEN '{boolean}' ELSE '{string}'
    END::text[]) THEN
        -- Through text, so that 'now' in a standing filter is read at each call.
        RETURN format('%L::text::%s', written, CASE
            WHEN type = 'bpchar'::regtype THEN 'bpchar'  -- its other name, character, would cut the value to one letter
            ELSE (pg_identify_object('pg_type'::regclass, type, 0)).identity
        END);
    ELSIF type = ANY('{int2, int4, int8}'::regtype[]) AND json_type = 'number' AND NOT exactly THEN
        RETURN format('%L::numeric', written);
    END IF;
    RAISE datatype_mismatch USING
        MESSAGE = format('filter: %s is not a value for "%s"', left(value::text, 100), name),
        HINT = format('Give a value of type %s.', type);
END
$$;

CREATE OR REPLACE FUNCTION cbf._literals(list jsonb, type regtype, name text, exactly boolean DEFAULT FALSE) RETURNS text
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT 'ARRAY[' || string_agg(cbf._literal(e.value, type, name, exactly), ', ') || ']'
    FROM jsonb_array_elements(list) AS e (value);
END;

-- `contains` (all of the list) and `overlaps` (any of it).
CREATE OR REPLACE FUNCTION cbf._membership(
    expression text, type regtype, family text, name text, every boolean, list jsonb, field jsonb
) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    operator text := CASE WHEN every THEN '@>' ELSE '&&' END;
    quantifier text := CASE WHEN every THEN 'ALL' ELSE 'ANY' END;
    tags text := CASE WHEN coalesce(field ->> 'kind', field #>> '{}') = 'tags' THEN format(
        'ARRAY(SELECT btrim(string_to_table(%s%s, %L)))',
        expression, CASE family WHEN 'json' THEN ' #>> ''{}''' END, coalesce(field ->> 'separator', '|')
    ) END;
    element regtype;
BEGIN
    IF family NOT IN ('array', 'json', 'text') THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('filter: "%s" is of type %s, which contains nothing', name, type),
            HINT = 'contains and overlaps look inside arrays, JSON and text. Use eq or in.';
    ELSIF list = '[]' THEN
        RETURN every::text;
    ELSIF family = 'json' THEN
        RETURN format('%s @> %s(%L::jsonb[])', CASE WHEN tags IS NULL THEN expression ELSE format(
            'CASE jsonb_typeof(%1$s) WHEN ''string'' THEN to_jsonb(%2$s) ELSE %1$s END', expression, tags
        ) END, quantifier, ARRAY(SELECT jsonb_array_elements(list)));
    ELSIF family = 'array' THEN
        element := (SELECT t.typelem FROM pg_type AS t WHERE t.oid = type);
        RETURN format('%s %s %s', expression, operator, cbf._literals(list, element, name, exactly => TRUE));
    ELSIF tags IS NOT NULL THEN
        RETURN format('%s %s %s', tags, operator, cbf._literals(list, 'text', name));
    END IF;
    RETURN format('0 < %s(SELECT strpos(%s, unnest(%s)))', quantifier, expression, cbf._literals(list, 'text', name));
END
$$;

CREATE OR REPLACE FUNCTION cbf._comparison(
    relation regclass, name text, operator text, value jsonb, field jsonb
) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    col record := cbf._column(relation, name);
    symbol text := '{"eq": "=", "ne": "IS DISTINCT FROM", "lt": "<", "lte": "<=", "gt": ">", "gte": ">="}'::jsonb
        ->> operator;
    list jsonb := CASE jsonb_typeof(value) WHEN 'array' THEN value ELSE jsonb_build_array(value) END;
BEGIN
    IF operator IN ('contains', 'overlaps') THEN
        RETURN cbf._membership(col.expression, col.type, col.family, name, operator = 'contains', list, field);
    ELSIF symbol IS NULL AND operator <> 'in' THEN
        RAISE undefined_function USING
            MESSAGE = format('filter: unknown operator "%s" on "%s"', operator, name),
            HINT = 'The operators are eq, ne, lt, lte, gt, gte, in, contains and overlaps.';
    ELSIF value = 'null' AND operator IN ('eq', 'ne') THEN
        RETURN format('%s IS %s NULL', col.expression, CASE operator WHEN 'ne' THEN 'NOT' END);
    ELSIF col.family IN ('array', 'vector') THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('filter: "%s" holds a list, which %s does not compare', name, operator),
            HINT = 'Use contains or overlaps, as in {"genres": {"contains": "Comedy"}}.';
    ELSIF operator = 'in' AND list @> '[null]' THEN
        RETURN format('(%s IS NULL OR %s)', col.expression, cbf._comparison(
            relation, name, 'in', jsonb_path_query_array(list, 'strict $[*] ? (@.type() != "null")'), field
        ));
    ELSIF operator = 'in' THEN
        RETURN CASE
            WHEN list = '[]' THEN 'false'
            WHEN col.family = 'json'
                THEN format('%s = ANY(%L::jsonb[])', col.expression, ARRAY(SELECT jsonb_array_elements(list)))
            ELSE format('%s = ANY(%s)', col.expression, cbf._literals(list, col.type, name))
        END;
    ELSIF col.family <> 'json' OR value = 'null' THEN
        RETURN format('%s %s %s', col.expression, symbol, cbf._literal(value, col.type, name));
    END IF;
    -- JSON orders values of different types too: every string is less than every number.
    RETURN format('%s %s %L::jsonb', col.expression, symbol, value) || CASE
        WHEN operator IN ('eq', 'ne') THEN ''
        ELSE format(' AND jsonb_typeof(%s) = %L', col.expression, jsonb_typeof(value))
    END;
END
$$;

CREATE OR REPLACE FUNCTION cbf._filter(relation regclass, filter jsonb, fields jsonb, depth int DEFAULT 1) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    key text;
    value jsonb;
    parts text[] := '{true}';
BEGIN
    IF depth > 16 OR (depth = 1 AND octet_length(filter::text) > 100000) THEN
        RAISE program_limit_exceeded USING
            MESSAGE = 'filter is nested more than 16 deep or is longer than 100000 bytes',
            HINT = 'Flatten it, or pass the ids that qualify in among.';
    ELSIF jsonb_typeof(filter) <> 'object' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('filter: %s is not a JSON object', left(filter::text, 100)),
            HINT = 'Write conditions as {"in_stock": true, "price": {"lte": 20}}.';
    END IF;

    FOR key, value IN SELECT * FROM jsonb_each(filter) LOOP
        IF key = 'not' THEN
            parts := parts || format('%s IS NOT TRUE', cbf._filter(relation, value, fields, depth + 1));
        ELSIF key IN ('and', 'or') AND jsonb_typeof(value) = 'array' THEN
            parts := parts || (
                SELECT coalesce(
                    '(' || string_agg(cbf._filter(relation, e, fields, depth + 1), ' ' || key || ' ') || ')',
                    (key = 'and')::text
                )
                FROM jsonb_array_elements(value) AS elements (e)
            );
        ELSIF key IN ('and', 'or') OR value = '{}' THEN
            RAISE invalid_parameter_value USING
                MESSAGE = format('filter: "%s" cannot be %s', key, left(value::text, 100)),
                HINT = '"and" and "or" take a list of filters; a column takes a value or {"operator": value}.';
        ELSIF jsonb_typeof(value) = 'object' THEN
            parts := parts || ARRAY(
                SELECT cbf._comparison(relation, key, c.operator, c.operand, fields -> key)
                FROM jsonb_each(value) AS c (operator, operand)
            );
        ELSE
            parts := parts || cbf._comparison(
                relation, key, CASE jsonb_typeof(value) WHEN 'array' THEN 'in' ELSE 'eq' END, value, fields -> key
            );
        END IF;
    END LOOP;
    RETURN '(' || array_to_string(parts, ' AND ') || ')';
END
$$;

-- What the boosts add to a row's score, and the most that they can add.
CREATE OR REPLACE FUNCTION cbf._boost(relation regclass, boost jsonb, fields jsonb, OUT expression text, OUT most float8)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    entry jsonb;
    amount text;
BEGIN
    PERFORM cbf._check(boost, cbf._settings() #> '{properties, boost}', 'boost');
    most := 0;
    FOR entry IN SELECT jsonb_strip_nulls(e - 'where') || jsonb_build_object('where', coalesce(nullif(e -> 'where', 'null'), '{}'))
        FROM jsonb_array_elements(boost) AS e
    LOOP
        amount := format('%L::float8', entry ->> 'add');
        IF (entry ? 'fade') <> (entry ? 'half_life') THEN
            RAISE invalid_parameter_value USING
                MESSAGE = 'boost: fade and half_life go together',
                HINT = 'Write {"add": 0.2, "fade": "published_at", "half_life": "7 days"}.';
        ELSIF entry ? 'fade' THEN
            amount := format(
                'CASE WHEN %2$s IS NULL THEN 0 ELSE %1$s * least(1, cbf._fade(%2$s, now(), %3$L)) END',
                amount, cbf._time_column(relation, entry ->> 'fade', 'boost'), entry ->> 'half_life'
            );
        END IF;
        expression := concat_ws(' + ', expression, format(
            'CASE WHEN %s THEN %s ELSE 0 END', cbf._filter(relation, entry -> 'where', fields), amount
        ));
        most := most + greatest(0, (entry -> 'add')::float8);
    END LOOP;
END
$$;

-- A row's value in each capped column, and the caps in the same order. The group, if any, comes first.
CREATE OR REPLACE FUNCTION cbf._caps(
    relation regclass, max_per jsonb, group_column text, OUT labels text, OUT caps int[]
)
LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF max_per IS NOT NULL THEN
        PERFORM cbf._check(max_per, cbf._settings() #> '{properties, max_per}', 'max_per');
    END IF;
    SELECT 'ARRAY[' || string_agg(cbf._text_column(relation, c.name), ', ') || ']', array_agg(c.cap)
    INTO labels, caps
    FROM (
        SELECT group_column, 1 WHERE group_column IS NOT NULL
        UNION ALL
        SELECT m.key, m.value::int FROM jsonb_each(max_per) AS m
    ) AS c (name, cap);
END
$$;
