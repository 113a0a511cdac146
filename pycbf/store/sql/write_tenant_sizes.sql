WITH sizes AS (
    SELECT s.tenant, s.items FROM unnest(%s::text[], %s::int[]) AS s (tenant, items)
),

emptied AS (
    DELETE FROM _model_.tenants AS t WHERE t.tenant NOT IN (SELECT sizes.tenant FROM sizes)
)

INSERT INTO _model_.tenants (tenant, items, hubs)
SELECT sizes.tenant, sizes.items, '{}' AS hubs FROM sizes
WHERE NOT EXISTS (SELECT 1 FROM _model_.tenants AS t WHERE t.tenant = sizes.tenant AND t.items = sizes.items)
ON CONFLICT (tenant) DO UPDATE SET items = excluded.items;
