-- What a role other than the owner may read of the model: no more than the application's relations show it.
-- The checks run with the caller's rights and search_path, so each name in them is bound at creation or qualified.

-- Whether nothing of the 'items' or 'interactions' can be hidden from the caller. Asked once a query, it spares an
-- ordinary role every other check. A view may hide rows by itself, so it counts only for the model's owner.
CREATE OR REPLACE FUNCTION _model_.sees_all(relation text) RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
RETURN NOT row_security_active(to_regclass(_model_.binding() ->> relation)) AND (
    (
        has_table_privilege(to_regclass(_model_.binding() ->> relation), 'SELECT') AND (
            pg_relation_filenode(to_regclass(_model_.binding() ->> relation)) IS NOT NULL
            OR pg_partition_root(to_regclass(_model_.binding() ->> relation)) IS NOT NULL
        )
    ) OR NOT row_security_active('_model_.vectors'::regclass)
);

CREATE OR REPLACE FUNCTION _model_.sees_item(key _item_key_) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE COST 10 AS $$
BEGIN
    RETURN EXISTS (SELECT FROM _model_.items(FALSE, key) AS i WHERE i.item_id OPERATOR(pg_catalog.=) key);
END
$$;

CREATE OR REPLACE FUNCTION _model_.sees_slot(place int) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE COST 10 AS $$
BEGIN
    RETURN EXISTS (SELECT FROM _model_.vectors AS v WHERE v.slot OPERATOR(pg_catalog.=) place);
END
$$;

CREATE OR REPLACE FUNCTION _model_.sees_tenant(name text) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE COST 10 AS $$
BEGIN
    RETURN EXISTS (SELECT FROM _model_.vectors AS v WHERE v.tenant OPERATOR(pg_catalog.=) name);
END
$$;

-- Whether the caller sees every interaction that a stored row was made from. Seeing some would leak the rest.
CREATE OR REPLACE FUNCTION _model_.history_check(who _user_key_, scope text, fingerprint numeric, marks bigint[])
RETURNS SETOF boolean
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT
        sum(e.mark) = fingerprint OR NOT EXISTS (
            SELECT unnest(marks)
            EXCEPT ALL
            SELECT o.mark FROM _model_.interactions(FALSE, who, scope) AS o WHERE o.user_id = who AND o.tenant = scope
        )
    FROM _model_.interactions(FALSE, who, scope) AS e WHERE e.user_id = who AND e.tenant = scope HAVING count(*) > 0;
END;

CREATE OR REPLACE FUNCTION _model_.sees_history(who _user_key_, scope text, fingerprint numeric, marks bigint[])
RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE COST 10 AS $$
BEGIN
    RETURN EXISTS (SELECT FROM _model_.history_check(who, scope, fingerprint, marks) AS c (passed) WHERE c.passed);
END
$$;

-- Whether the caller sees all of the `summed` vectors that a shortlist's mean was made from.
CREATE OR REPLACE FUNCTION _model_.mean_check(item_ids _item_key_[], weights real[], summed int, last_slot int)
RETURNS SETOF boolean
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT count(*) = summed
    FROM (SELECT unnest(item_ids) AS item_id, unnest(weights) AS weight) AS w,
        LATERAL (SELECT x.slot, x.sparse FROM _model_.vectors AS x WHERE x.item_id = w.item_id LIMIT 1) AS v
    WHERE w.weight <> 0 AND v.sparse IS NOT NULL AND v.slot <= last_slot;
END;

CREATE OR REPLACE FUNCTION _model_.sees_mean(item_ids _item_key_[], weights real[], summed int, last_slot int)
RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE COST 10 AS $$
BEGIN
    RETURN _model_.sees_all('items')
        OR EXISTS (SELECT FROM _model_.mean_check(item_ids, weights, summed, last_slot) AS c (passed) WHERE c.passed);
END
$$;

DROP POLICY IF EXISTS visible ON _model_.vectors;
CREATE POLICY visible ON _model_.vectors FOR SELECT
USING ((SELECT _model_.sees_all('items')) OR _model_.sees_item(item_id));

DROP POLICY IF EXISTS visible ON _model_.popularity;
CREATE POLICY visible ON _model_.popularity FOR SELECT
USING ((SELECT _model_.sees_all('items')) OR _model_.sees_item(item_id));

DROP POLICY IF EXISTS visible ON _model_.neighbours;
CREATE POLICY visible ON _model_.neighbours FOR SELECT
USING ((SELECT _model_.sees_all('items')) OR _model_.sees_slot(slot));

DROP POLICY IF EXISTS visible ON _model_.tenants;
CREATE POLICY visible ON _model_.tenants FOR SELECT
USING ((SELECT _model_.sees_all('items')) OR _model_.sees_tenant(tenant));

-- A user whose shortlist is hidden is served from the visible history alone, by the slower path.
DROP POLICY IF EXISTS visible ON _model_.shortlists;
CREATE POLICY visible ON _model_.shortlists FOR SELECT
USING (
    (SELECT _model_.sees_all('interactions') AND _model_.sees_all('items'))
    OR (_model_.sees_history(user_id, tenant, fingerprint, marks) AND _model_.sees_mean(item_ids, weights, summed, last_slot))
);

-- Only its names of fields are granted. Its state may quote the items.
DROP POLICY IF EXISTS visible ON _model_.encoder;
CREATE POLICY visible ON _model_.encoder FOR SELECT USING (TRUE);

-- For a scan: one join, where the policy would ask about each item. Like every view here, it reads the model's tables
-- as their owner, but runs functions as the caller.
CREATE OR REPLACE VIEW _model_.visible_vectors WITH (security_barrier) AS
SELECT v AS stored, v.item_id, v.tenant
FROM _model_.vectors AS v WHERE v.item_id IN (SELECT i.item_id FROM _model_.items(TRUE, NULL) AS i);

CREATE OR REPLACE FUNCTION _model_.alone(place int) RETURNS _vector_.sparsevec
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ('{' || place::text || ':1}/1000000000')::_vector_.sparsevec;

-- A word that only hidden items have is hidden.
CREATE OR REPLACE VIEW _model_.vocabulary WITH (security_barrier) AS
SELECT f.feature, f.field, f.label, lower(f.label) AS lowered
FROM _model_.features AS f
WHERE f.feature IS NOT NULL AND ((SELECT _model_.sees_all('items')) OR EXISTS (
    SELECT 1 FROM _model_.vectors AS v
    WHERE CASE
        WHEN _vector_.inner_product(v.sparse, (SELECT _model_.alone(f.feature + 1))) <> 0 THEN _model_.sees_item(v.item_id)
    END
));

-- Names a feature without that search, for a caller who knows an item that has it.
CREATE OR REPLACE VIEW _model_.item_terms WITH (security_barrier) AS
SELECT v.item_id, f.feature, f.field, f.label
FROM _model_.vectors AS v, _model_.features AS f
WHERE CASE WHEN _vector_.inner_product(v.sparse, _model_.alone(f.feature + 1)) <> 0 THEN _model_.sees_item(v.item_id) END;
