-- The columns and primary key of a relation, or no row if there is none of that name.
SELECT
    c.oid::regclass::text AS spelling,
    (
        SELECT coalesce(json_object_agg(a.attname, format_type(a.atttypid, a.atttypmod) ORDER BY a.attnum), '{}')
        FROM pg_attribute AS a
        WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped
    ) AS types,
    array(
        SELECT a.attname::text
        FROM pg_attribute AS a
        WHERE a.attrelid = c.oid AND a.attnum = any(k.conkey)
    ) AS key_columns,
    k.conname::text AS key_name
FROM pg_class AS c
LEFT JOIN pg_constraint AS k ON c.oid = k.conrelid AND k.contype = 'p'
WHERE c.oid = to_regclass(%s)
