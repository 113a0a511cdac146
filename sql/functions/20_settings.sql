-- Checking JSON against settings.json, which describes every option, field kind and boost.

CREATE OR REPLACE FUNCTION cbf._resolve(spec jsonb) RETURNS jsonb
LANGUAGE sql IMMUTABLE
RETURN coalesce(cbf._settings() -> '$defs' -> split_part(spec ->> '$ref', '/', 3), spec);

CREATE OR REPLACE FUNCTION cbf._has_type(value jsonb, spec jsonb) RETURNS boolean
LANGUAGE sql IMMUTABLE
RETURN CASE
    WHEN spec ->> 'type' = 'integer' AND jsonb_typeof(value) = 'number' THEN value::numeric % 1 = 0
    ELSE coalesce(jsonb_typeof(value) = spec ->> 'type', TRUE)
END;

-- What `value` should have been, in words; NULL if it will do. Does not look inside arrays and objects.
CREATE OR REPLACE FUNCTION cbf._expected(value jsonb, spec jsonb) RETURNS text
LANGUAGE sql STABLE
RETURN CASE
    WHEN NOT spec -> 'enum' @> jsonb_build_array(value) THEN 'one of ' || (spec ->> 'enum')
    WHEN value <> spec -> 'const' THEN (spec -> 'const')::text
    WHEN NOT cbf._has_type(value, spec) THEN 'a JSON ' || (spec ->> 'type')
    WHEN value < spec -> 'minimum' THEN 'at least ' || (spec ->> 'minimum')
    WHEN value > spec -> 'maximum' THEN 'at most ' || (spec ->> 'maximum')
    WHEN value <= spec -> 'exclusiveMinimum' THEN 'more than ' || (spec ->> 'exclusiveMinimum')
    WHEN value >= spec -> 'exclusiveMaximum' THEN 'less than ' || (spec ->> 'exclusiveMaximum')
    WHEN length(value #>> '{}') < (spec -> 'minLength')::int THEN 'a string that is not empty'
    WHEN jsonb_typeof(value) = 'array'
        THEN
            CASE
                WHEN jsonb_array_length(value) < (spec -> 'minItems')::int THEN 'at least ' || (spec ->> 'minItems') || ' values'
                WHEN jsonb_array_length(value) > (spec -> 'maxItems')::int THEN 'at most ' || (spec ->> 'maxItems') || ' values'
            END
    WHEN spec ->> 'format' = 'interval' THEN CASE
        WHEN NOT pg_input_is_valid(value #>> '{}', 'interval') OR value #>> '{}' !~* '[a-z:]'
            THEN 'an interval with its unit, such as "30 days"'
        WHEN (value #>> '{}')::interval NOT BETWEEN '1 millisecond' AND '1000 years'
            THEN 'an interval above 0 and up to 1000 years'
    END
END;

CREATE OR REPLACE FUNCTION cbf._check(value jsonb, spec jsonb, place text) RETURNS void
LANGUAGE plpgsql STABLE AS $$
DECLARE
    expected text;
    member record;
BEGIN
    spec := cbf._resolve(spec);
    IF spec ? 'anyOf' THEN
        PERFORM cbf._check(value, choice || (spec - 'anyOf'), place)
        FROM (
            SELECT a.choice
            FROM jsonb_array_elements(spec -> 'anyOf') WITH ORDINALITY AS c (written, n),
                cbf._resolve(c.written) AS a (choice)
            ORDER BY cbf._expected(value, a.choice) IS NULL DESC, cbf._has_type(value, a.choice) DESC, c.n
            LIMIT 1
        ) AS best;
        RETURN;
    END IF;

    expected := cbf._expected(value, spec);
    IF expected IS NOT NULL THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s cannot be %s', place, left(value::text, 100)),
            HINT = format('Give %s.', expected);
    END IF;

    IF spec ? 'items' THEN
        PERFORM cbf._check(e.element, spec -> 'items', format('%s[%s]', place, e.n - 1))
        FROM jsonb_array_elements(value) WITH ORDINALITY AS e (element, n);
    ELSIF spec ->> 'type' = 'object' THEN
        FOR member IN SELECT * FROM jsonb_each(value) LOOP
            IF spec -> 'additionalProperties' = 'false' AND NOT spec -> 'properties' ? member.key THEN
                RAISE invalid_parameter_value USING
                    MESSAGE = format('%s has no key "%s"', place, member.key),
                    HINT = format('Its keys are %s.', (
                        SELECT string_agg(k, ', ' ORDER BY k) FROM jsonb_object_keys(spec -> 'properties') AS k
                    ));
            END IF;
            PERFORM cbf._check(
                member.value,
                coalesce(spec -> 'properties' -> member.key, nullif(spec -> 'additionalProperties', 'true'), '{}'),
                place || '.' || member.key
            );
        END LOOP;
        FOR expected IN SELECT r.key FROM jsonb_array_elements_text(spec -> 'required') AS r (key) WHERE NOT value ? r.key LOOP
            RAISE invalid_parameter_value USING
                MESSAGE = format('%s lacks the key "%s"', place, expected),
                HINT = concat_ws(' ', 'Add it.', spec -> 'properties' -> expected ->> 'description');
        END LOOP;
    END IF;
END
$$;
