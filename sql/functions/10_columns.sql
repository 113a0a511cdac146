-- Finding the application's relations and columns by the names that users give.

CREATE OR REPLACE FUNCTION cbf._relation(name text, argument text) RETURNS regclass
LANGUAGE plpgsql STABLE AS $$
DECLARE
    relation regclass;
BEGIN
    BEGIN
        relation := to_regclass(name);
    EXCEPTION WHEN invalid_name OR syntax_error OR feature_not_supported THEN
        relation := NULL;
    END;
    IF NOT EXISTS (
        SELECT FROM pg_class AS c
        WHERE c.oid = relation AND c.relkind IN ('r', 'p', 'v', 'm', 'f') AND c.relpersistence <> 't'
    ) THEN
        RAISE undefined_table USING
            MESSAGE = format('%s: there is no permanent table or view "%s"', argument, name),
            HINT = 'Name it as you would in a query, such as public.movies or public."Movies".';
    END IF;
    RETURN relation;
END
$$;

CREATE OR REPLACE FUNCTION cbf._qualified(relation regclass) RETURNS text
LANGUAGE sql STABLE
RETURN (pg_identify_object('pg_class'::regclass, relation, 0)).identity;

CREATE OR REPLACE FUNCTION cbf._base_type(type regtype) RETURNS regtype
LANGUAGE plpgsql STABLE AS $$
DECLARE
    base oid := (SELECT t.typbasetype FROM pg_type AS t WHERE t.oid = type);
BEGIN
    RETURN CASE WHEN base = 0 THEN type ELSE cbf._base_type(base) END;
END
$$;

-- A column, or a dotted path into a JSON column, as an expression over the alias `i`.
-- `family` is one of number, text, boolean, time, array, json, vector and other.
CREATE OR REPLACE FUNCTION cbf._column(
    relation regclass, name text, OUT expression text, OUT type regtype, OUT family text
)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    path text[] := string_to_array(name, '.');
    matched text;
BEGIN
    SELECT a.attname, t.oid, CASE
        WHEN t.typname IN ('int2', 'int4', 'int8', 'float4', 'float8', 'numeric') THEN 'number'
        WHEN t.typname IN ('date', 'timestamp', 'timestamptz') THEN 'time'
        WHEN t.typname IN ('json', 'jsonb') THEN 'json'
        WHEN t.typname IN ('vector', 'halfvec') THEN 'vector'
        WHEN t.typcategory = 'S' THEN 'text'
        WHEN t.typcategory = 'B' THEN 'boolean'
        WHEN t.typcategory = 'A' THEN 'array'
        ELSE 'other'
    END
    INTO matched, type, family
    FROM pg_attribute AS a, pg_type AS t
    WHERE a.attrelid = relation AND a.attnum > 0 AND NOT a.attisdropped
        AND a.attname::text IN (name, path[1]) AND t.oid = (SELECT cbf._base_type(a.atttypid))
        AND (a.attname::text = name OR t.typname IN ('json', 'jsonb'))
    ORDER BY a.attname::text = name DESC;

    IF NOT FOUND THEN
        RAISE undefined_column USING
            MESSAGE = format('column "%s" is not in %s', name, cbf._qualified(relation)),
            HINT = format('Its columns are %s.', (
                SELECT string_agg(a.attname, ', ' ORDER BY a.attnum) FROM pg_attribute AS a
                WHERE a.attrelid = relation AND a.attnum > 0 AND NOT a.attisdropped
            ));
    END IF;
    expression := format('i.%I', matched);
    IF family = 'json' THEN
        expression := format(
            'nullif(%s::jsonb #> %L, ''null'')', expression, CASE WHEN matched = name THEN '{}' ELSE path[2:] END
        );
    END IF;
END
$$;

-- The expression of a column that has to be of one of `families` to serve as `purpose`.
CREATE OR REPLACE FUNCTION cbf._column_for(relation regclass, name text, purpose text, families text[]) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    col record := cbf._column(relation, name);
BEGIN
    IF col.family <> ALL(families) THEN
        RAISE datatype_mismatch USING
            MESSAGE = format('%s: column "%s" is of type %s', purpose, name, col.type),
            HINT = format('Give a %s column, or a view that casts this one.', array_to_string(families, ' or '));
    END IF;
    RETURN col.expression;
END
$$;

CREATE OR REPLACE FUNCTION cbf._text_column(relation regclass, name text) RETURNS text
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT format(CASE c.family WHEN 'json' THEN '(%s #>> ''{}'')' ELSE '%s::text' END, c.expression)
    FROM cbf._column(relation, name) AS c;
END;

-- A timestamptz that no session setting changes: times without a zone are UTC, and numbers are Unix time,
-- in the largest of seconds, milliseconds, microseconds and nanoseconds that stays before the year 5000.
CREATE OR REPLACE FUNCTION cbf._time_column(relation regclass, name text, purpose text) RETURNS text
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT
        format(
            CASE
                WHEN c.family = 'number'
                    THEN
                        'to_timestamp(%1$s::float8 / CASE WHEN abs(%1$s::float8) < 1e11 THEN 1 '
                        || 'WHEN abs(%1$s::float8) < 1e14 THEN 1000 WHEN abs(%1$s::float8) < 1e17 THEN 1000000 '
                        || 'WHEN abs(%1$s::float8) < 1e20 THEN 1000000000 END)'
                WHEN c.type = 'timestamptz'::regtype THEN '%s::timestamptz'
                ELSE '(%s::timestamp AT TIME ZONE ''UTC'')'
            END,
            cbf._column_for(relation, name, purpose, '{time, number}')
        )
    FROM cbf._column(relation, name) AS c;
END;

-- The type that a recommender's functions use for a key column.
CREATE OR REPLACE FUNCTION cbf._key_type(relation regclass, name text, purpose text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
DECLARE
    type regtype := (cbf._column(relation, name)).type;
BEGIN
    IF type = ANY('{smallint, integer, bigint}'::regtype[]) THEN
        RETURN 'bigint';
    ELSIF type = ANY('{text, varchar}'::regtype[]) THEN
        RETURN 'text';
    ELSIF type = 'uuid'::regtype THEN
        RETURN 'uuid';
    END IF;
    RAISE datatype_mismatch USING
        MESSAGE = format('%s: column "%s" is of type %s', purpose, name, type),
        HINT = 'A key is an integer, text, varchar or uuid column. Give one, or a view that casts this one.';
END
$$;

-- How much of a weight is left after `age`. The exponent is bounded, as a float that underflows is an error.
CREATE OR REPLACE FUNCTION cbf._fade(since timestamptz, until timestamptz, half_life interval) RETURNS float8
LANGUAGE sql STABLE PARALLEL SAFE
RETURN power(0.5::float8, least(200, greatest(
    -200, (date_part('epoch', until) - date_part('epoch', since)) / date_part('epoch', half_life)
)));
