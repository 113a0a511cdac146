SELECT current_setting(s.name) AS was, set_config(s.name, s.value, TRUE) AS now
FROM unnest(%s::text[], %s::text[]) AS s (name, value);
