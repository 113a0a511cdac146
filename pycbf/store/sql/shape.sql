SELECT
    (SELECT count(f.feature) FROM _model_.features AS f) AS features,
    (SELECT coalesce(max((d.value -> 1)::int), 0) FROM _model_.encoder AS e, jsonb_each(e.dense_spans) AS d) AS width;
