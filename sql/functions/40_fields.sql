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
CREATE OR REPLACE FUNCTION cbf._suggested_kind(name text, sample jsonb[], is_time boolean) RETURNS text
LANGUAGE sql IMMUTABLE
BEGIN ATOMIC
    WITH named AS (
        SELECT lower(regexp_replace(regexp_replace(name, '([a-z])([A-Z])', '\1 \2', 'g'), '[_.-]', ' ', 'g')) AS words
    ),

    -- An array is judged by its first element.
    seen AS (
        SELECT
            mode() WITHIN GROUP (ORDER BY jsonb_typeof(s.value)) AS json_type,
            count(DISTINCT t.written)::float8 / greatest(count(*), 1) AS variety,
            avg(length(t.written)) AS letters,
            avg((t.written ~* '^([a-z]+://|www\.|/|data:)\S*$|^\S+@\S+$|^\S+\.(jpe?g|png|gif|webp|svg|pdf)$')::int) AS links,
            avg((t.written ~ '^[A-Za-z_.:-]*\d[A-Za-z0-9_.:-]*$')::int) AS codes,
            avg((t.written ~* '^[0-9a-f-]{32,}$')::int) AS digests,
            avg((t.written ~ '^\d{4}-\d\d-\d\d([ T]\d\d:\d\d\S*)?$|^(1\d|[5-9])\d{8}(\d{3})*(\.\d+)?$')::int) AS times,
            avg((t.written ~ '\|')::int) AS delimited,
            avg((t.written ~ ',')::int) AS commas,
            bool_or(s.value @? '$[*] ? (@.type() == "number" && @ != @.floor())') AS fractions,
            bool_or(s.value @? '$[*] ? (@.type() == "object")') AS nested
        FROM unnest(sample) AS s (value), left(jsonb_path_query_first(s.value, '$[*]') #>> '{}', 1000) AS t (written)
    )

    SELECT
        CASE
            WHEN
                named.words ~ '\m(ids?|uuid|guid|key|sku|isbn\d*|ean|upc|gtin|barcode|asin|slug)$'
                OR (named.words ~ 'id$' AND seen.codes > 0.9 AND named.words !~ '\m(paid|bid|acid)$')
                OR named.words ~ 'urls?\M|\m(uri|href|link|path|email|password|secret|token|hash|checksum)\M'
                OR named.words ~ '\m(created|updated|modified|deleted|inserted|synced|imported)( ?(at|on|by))?\M'
                OR named.words ~ '\m(version|stock|quantity|qty|count|views|clicks|position|sort|status)\M'
                OR seen.nested OR seen.links > 0.5 OR seen.digests > 0.5 THEN NULL
            WHEN is_time OR seen.times > 0.9
                THEN
                    CASE
                        WHEN
                            named.words ~ 'releas|publi|premier|year|born|built' AND (is_time OR seen.json_type = 'number')
                            THEN 'number'
                    END
            WHEN seen.json_type = 'array' THEN CASE WHEN seen.fractions THEN 'vector' ELSE 'tags' END
            WHEN seen.json_type = 'number' THEN 'number'
            WHEN seen.json_type <> 'string' OR (seen.codes > 0.9 AND seen.variety > 0.5) THEN NULL
            WHEN seen.delimited > 0.2 AND named.words !~ '\m(title|name|description|body|text)\M' THEN 'tags'
            WHEN named.words ~ '\m(tags|genres|keywords|categories)\M' AND seen.letters < 30 AND seen.commas < 0.2 THEN 'tags'
            WHEN seen.variety < 0.5 AND seen.letters < 30 AND seen.commas < 0.2 THEN 'category'
            ELSE 'text'
        END
    FROM named, seen;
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
            'SELECT ARRAY(SELECT to_jsonb(%s) FROM %s AS i WHERE %s IS NOT NULL LIMIT 1000)',
            format(CASE col.family WHEN 'text' THEN 'left(%s, 1000)' ELSE '%s' END, col.expression), relation, col.expression
        ) INTO sample;
        kind := CASE
            WHEN col.family = 'vector' THEN 'vector'
            WHEN col.family = 'other' THEN CASE WHEN cbf._suggested_kind(name, sample, FALSE) IS NOT NULL THEN 'category' END
            WHEN sample = '{}' AND col.family <> 'text' THEN NULL
            ELSE cbf._suggested_kind(name, sample, col.family = 'time')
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
