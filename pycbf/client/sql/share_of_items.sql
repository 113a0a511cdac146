-- The share of a column's values that are keys of items, in a sample of the rows.
WITH sample AS (
    SELECT DISTINCT head.value
    FROM (SELECT x._column_::text AS value FROM _interactions_ AS x LIMIT 10000) AS head
    WHERE head.value IS NOT NULL
),

found AS (
    SELECT s.value FROM sample AS s
    INTERSECT
    SELECT i._key_::text FROM _items_ AS i
)

SELECT (SELECT count(*) FROM found)::real / greatest(count(*), 1) AS share
FROM sample;
