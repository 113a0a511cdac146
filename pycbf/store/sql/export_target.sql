SELECT
    parse_ident(%(table)s) AS parts,
    (
        SELECT array_agg(a.attname::text ORDER BY a.attnum) FROM pg_attribute AS a
        WHERE a.attrelid = to_regclass(%(table)s) AND a.attnum > 0 AND NOT a.attisdropped
    ) AS existing,
    EXISTS(
        SELECT 1 FROM cbf.recommenders AS r
        WHERE to_regclass(%(table)s) IN (to_regclass(r.items), to_regclass(r.interactions))
    ) AS is_bound;
