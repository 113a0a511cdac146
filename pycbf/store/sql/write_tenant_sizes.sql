WITH sizes AS (
    SELECT s.tenant, s.items FROM unnest(%s::text[], %s::int[]) AS s (tenant, items)
),

emptied AS (
    DELETE FROM _model_.tenants AS t WHERE t.tenant NOT IN (SELECT sizes.tenant FROM sizes)
)

INSERT INTO _model_.tenants (tenant, items, hubs)
SELECT c.tenant, c.items, '{}' AS hubs FROM (SELECT * FROM sizes EXCEPT SELECT t.tenant, t.items FROM _model_.tenants AS t) AS c
ON CONFLICT (tenant) DO UPDATE SET items = excluded.items;
