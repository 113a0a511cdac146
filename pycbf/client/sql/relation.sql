-- A table or view, named as in SQL or else exactly as it is spelt.
SELECT
    n.nspname AS schema_name,
    c.relname AS table_name,
    format('%%I.%%I', n.nspname, c.relname) AS qualified
FROM pg_catalog.pg_class AS c
INNER JOIN pg_catalog.pg_namespace AS n ON c.relnamespace = n.oid
WHERE
    c.oid = coalesce(to_regclass(%(name)s), to_regclass(quote_ident(%(name)s)))
    AND c.relkind IN ('r', 'p', 'v', 'm', 'f');
