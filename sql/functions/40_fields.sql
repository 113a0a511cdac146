-- Checking the fields of a recommender, and choosing them when none are given.

CREATE OR REPLACE FUNCTION cbf._check_fields(relation regclass, fields jsonb) RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
    kinds jsonb := cbf._settings() -> 'kinds';
    name text;
    field jsonb;
BEGIN
    IF jsonb_typeof(fields) <> 'object' OR fields = '{}' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('fields cannot be %s', left(fields::text, 100)),
            HINT = 'Name at least one column and its kind, as in {"title": "text", "genres": "tags"}.';
    END IF;
    FOR name, field IN SELECT * FROM jsonb_each(fields) LOOP
        IF jsonb_typeof(field) <> 'object' THEN
            field := jsonb_build_object('kind', field);
        END IF;
        PERFORM cbf._check(
            coalesce(field -> 'kind', 'null'),
            jsonb_build_object('enum', ARRAY(SELECT jsonb_object_keys(kinds))), format('fields.%s.kind', name)
        );
        PERFORM cbf._check(field, kinds -> (field ->> 'kind'), 'fields.' || name);
        PERFORM cbf._column_for(relation, name, format('%s field', field ->> 'kind'), CASE field ->> 'kind'
            WHEN 'number' THEN '{number, time, json}'
            WHEN 'vector' THEN '{vector, array, json}'
            WHEN 'image' THEN '{text, json, other}'
            WHEN 'category' THEN '{text, number, boolean, time, json, other}'
            ELSE '{text, array, json, number, other}'
        END::text[]);
    END LOOP;
END
$$;

-- The kind that a sample of a column's values suggests; NULL for what does not describe an item.
CREATE OR REPLACE FUNCTION cbf._suggested_kind(name text, sample jsonb[]) RETURNS text
LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    WITH words AS (
        SELECT regexp_split_to_array(lower(regexp_replace(name, '([a-z])([A-Z])', '\1_\2', 'g')), '[^a-z0-9]+') AS parts
    ),

    seen AS (
        SELECT
            mode() WITHIN GROUP (ORDER BY jsonb_typeof(s.value)) AS json_type,
            count(DISTINCT s.value)::float8 / greatest(count(*), 1) AS variety,
            avg(length(t.written)) AS letters,
            avg((t.written ~* '^([a-z]+://|www\.|/)\S*$|^\S+@\S+$|^\S+\.(jpe?g|png|gif|webp|svg|pdf)$')::int) AS links,
            avg((t.written ~ '^[A-Za-z_.:-]*\d[A-Za-z0-9_.:-]*$|^\d{4}-\d\d-\d\d[ T]')::int) AS codes,
            avg((t.written ~ '\|')::int) AS delimited,
            bool_or(s.value @? '$[*] ? (@.type() == "number" && @ != @.floor())') AS fractions,
            bool_or(s.value @? '$[*] ? (@.type() == "object")') AS nested
        FROM unnest(sample) AS s (value), left(s.value #>> '{}', 1000) AS t (written)
    )

    SELECT CASE
        WHEN words.parts[cardinality(words.parts)] = ANY('{id, uuid, guid, key, sku, isbn, ean, asin, slug}')
            OR words.parts && '{url, uri, href, link, path, email, password, secret, token, hash, checksum}'
            OR words.parts && '{created, updated, modified, deleted, inserted, synced, imported, version}'
            OR words.parts && '{stock, quantity, qty, count, views, clicks, position, sort, status}'
            OR seen.nested OR seen.links > 0.5 THEN NULL
        WHEN seen.json_type = 'array' THEN CASE WHEN seen.fractions THEN 'vector' ELSE 'tags' END
        WHEN seen.json_type = 'number' THEN 'number'
        WHEN seen.json_type <> 'string' OR (seen.codes > 0.9 AND seen.variety > 0.5) THEN NULL
        WHEN seen.delimited > 0.2 AND NOT words.parts && '{title, name, description, body, text}' THEN 'tags'
        WHEN words.parts && '{tags, genres, keywords, categories}' AND seen.letters < 30 THEN 'tags'
        WHEN seen.variety < 0.5 AND seen.letters < 30 THEN 'category'
        ELSE 'text'
    END
    FROM words, seen;
END;

CREATE OR REPLACE FUNCTION cbf._inferred_fields(relation regclass, used text[]) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
    names text[] := ARRAY(
        SELECT a.attname FROM pg_attribute AS a
        WHERE a.attrelid = relation AND a.attnum > 0 AND NOT a.attisdropped AND NOT EXISTS (
            SELECT FROM pg_constraint AS c
            WHERE c.conrelid = relation AND c.contype IN ('p', 'f') AND a.attnum = ANY(c.conkey)
        )
    );
    name text;
    col record;
    sample jsonb[];
    kind text;
    fields jsonb := '{}';
BEGIN
    WHILE names <> '{}' LOOP
        name := names[1];
        names := names[2:];
        col := cbf._column(relation, name);
        CONTINUE WHEN name = ANY(used) OR col.family = 'boolean'
            OR (col.family = 'other' AND NOT EXISTS (SELECT FROM pg_enum AS e WHERE e.enumtypid = col.type));
        EXECUTE format(
            'SELECT ARRAY(SELECT to_jsonb(%1$s) FROM %2$s AS i WHERE %1$s IS NOT NULL LIMIT 1000)',
            col.expression, relation
        ) INTO sample;
        kind := CASE
            WHEN col.family = 'vector' THEN 'vector'
            WHEN col.family = 'other' THEN CASE WHEN cbf._suggested_kind(name, sample) IS NOT NULL THEN 'category' END
            WHEN col.family = 'time' THEN CASE WHEN name ~* 'releas|publi|premier|year|born|built' THEN 'number' END
            WHEN sample = '{}' AND col.family <> 'text' THEN NULL
            ELSE cbf._suggested_kind(name, sample)
        END;
        IF kind IS NOT NULL THEN
            fields := fields || jsonb_build_object(name, kind);
        ELSIF col.family = 'json' AND name !~ '\.' THEN
            -- The keys that at least a tenth of the objects have are looked at as columns are.
            names := names || ARRAY(
                SELECT name || '.' || k
                FROM unnest(sample) AS s, jsonb_object_keys(CASE jsonb_typeof(s) WHEN 'object' THEN s END) AS k
                WHERE k !~ '\.' GROUP BY k HAVING count(*) * 10 >= cardinality(sample)
            );
        END IF;
    END LOOP;
    IF fields = '{}' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('no column of %s seems to describe its items', cbf._qualified(relation)),
            HINT = 'Name the columns in fields, as in {"title": "text", "genres": "tags"}.';
    END IF;
    RAISE NOTICE 'fields inferred from the columns: %', fields;
    RETURN fields;
END
$$;
