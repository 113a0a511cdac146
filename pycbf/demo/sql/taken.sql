-- Those of the demo's two schemas that exist, but that the demo did not make.
SELECT n.nspname AS schema_name
FROM pg_catalog.pg_namespace AS n
WHERE
    (n.nspname = 'demo_data' AND obj_description(n.oid, 'pg_namespace') IS DISTINCT FROM 'Made by pycbf demo.')
    OR (
        n.nspname = 'demo'
        AND NOT EXISTS (SELECT 1 FROM cbf.recommenders AS r WHERE r.name = 'demo' AND r.items = 'demo_data.movies')
    );
