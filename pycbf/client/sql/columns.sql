-- What the catalogue tells of each column's role.
SELECT
    a.attname AS column_name,
    CASE
        WHEN base.typname IN ('int2', 'int4', 'int8') THEN 'integer'
        WHEN base.typname IN ('numeric', 'float4', 'float8') THEN 'fraction'
        WHEN base.typname IN ('date', 'timestamp', 'timestamptz') THEN 'time'
        WHEN base.typname = 'uuid' THEN 'uuid'
        WHEN base.typcategory = 'S' THEN 'text'
        ELSE 'other'
    END AS kind,
    EXISTS(
        SELECT 1 FROM pg_catalog.pg_constraint AS k
        WHERE k.conrelid = a.attrelid AND k.contype = 'p' AND k.conkey = ARRAY[a.attnum]
    ) AS is_primary,
    target.referred_table,
    target.referred_column
FROM pg_catalog.pg_attribute AS a
INNER JOIN pg_catalog.pg_type AS t ON a.atttypid = t.oid
INNER JOIN pg_catalog.pg_type AS base ON coalesce(nullif(t.typbasetype, 0), t.oid) = base.oid
LEFT JOIN LATERAL (
    SELECT
        f.attname AS referred_column,
        format('%%I.%%I', n.nspname, c.relname) AS referred_table
    FROM pg_catalog.pg_constraint AS k
    INNER JOIN pg_catalog.pg_class AS c ON k.confrelid = c.oid
    INNER JOIN pg_catalog.pg_namespace AS n ON c.relnamespace = n.oid
    INNER JOIN pg_catalog.pg_attribute AS f ON k.confrelid = f.attrelid AND k.confkey[1] = f.attnum
    WHERE k.conrelid = a.attrelid AND k.contype = 'f' AND k.conkey = ARRAY[a.attnum] AND NOT c.relispartition
    LIMIT 1
) AS target ON TRUE
WHERE a.attrelid = %(relation)s::regclass AND a.attnum > 0 AND NOT a.attisdropped
ORDER BY a.attnum;
