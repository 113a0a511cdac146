-- Finding the items that differ from their vectors, and the users who differ from their shortlists, without triggers.

-- The items that transactions from `since` on have written. NULL where that may not be all that has changed: a view
-- does not tell who wrote its rows, and a deleted row is not there to tell.
CREATE OR REPLACE FUNCTION _model_.written(since xid8) RETURNS _item_key_[]
LANGUAGE plpgsql STABLE STRICT AS $$
DECLARE
    items regclass := cbf._relation(_model_.binding() ->> 'items', 'items');
    item jsonb := _model_.binding() -> 'item';
    total bigint;
    written _item_key_[];
BEGIN
    IF NOT EXISTS (SELECT FROM pg_class AS c WHERE c.oid = items AND c.relkind IN ('r', 'p'))
        OR NOT has_table_privilege(items, 'SELECT')
    THEN
        RETURN NULL;
    END IF;
    EXECUTE format(
        'SELECT count(*), coalesce(array_agg(%s) FILTER (WHERE age(i.xmin) <= age($1)), ''{}'') FROM %s AS i '
        'WHERE %s IS NOT NULL AND %s IS NOT NULL', item ->> 'id', items, item ->> 'key', item ->> 'tenant'
    ) INTO total, written USING since::xid;
    RETURN CASE WHEN total = (SELECT count(*) FROM _model_.vectors) + (
        SELECT count(*) FROM (SELECT unnest(written) UNION SELECT r.item_id FROM _model_.rejects AS r) AS k (item_id)
        WHERE NOT EXISTS (SELECT FROM _model_.vectors AS v WHERE v.item_id = k.item_id OFFSET 0)
    ) THEN written END;
END
$$;

-- `kind` is added, edited, deleted or relisted. Looks at `among`, or at every item if that is NULL.
CREATE OR REPLACE FUNCTION _model_.changes(among _item_key_[])
RETURNS TABLE (item_id _item_key_, digest bigint, kind text, is_rejected boolean)
LANGUAGE plpgsql STABLE AS $$
DECLARE
    items regclass := cbf._relation(_model_.binding() ->> 'items', 'items');
    item jsonb := _model_.binding() -> 'item';
    hashable text := (
        SELECT string_agg(f.hashable, ', ' ORDER BY f.name COLLATE "C")
        FROM _model_.encoder AS e, cbf._field_expressions(items, e.fields) AS f
    );
BEGIN
    RETURN QUERY EXECUTE format($query$
        SELECT c.item_id, c.digest, c.kind, r.item_id IS NOT NULL
        FROM (
            SELECT item_id, min(i.digest) AS digest, CASE
                WHEN count(i.digest) = 0 THEN 'deleted'
                WHEN count(v.digest) = 0 THEN 'added'
                WHEN bool_or(i.digest <> v.digest) THEN 'edited'
                ELSE 'relisted'
            END AS kind
            FROM (
                SELECT %1$s AS item_id, %3$s COLLATE "default" AS tenant, %4$s AND %5$s AS offered,
                    hash_record_extended(ROW(%6$s), 0) AS digest
                FROM %7$s AS i WHERE %2$s IS NOT NULL AND %3$s IS NOT NULL AND ($1 IS NULL OR %2$s = ANY($1)) OFFSET 0
            ) AS i
            FULL JOIN (SELECT * FROM _model_.vectors WHERE $1 IS NULL OR item_id = ANY($1)) AS v USING (item_id)
            WHERE i.digest IS DISTINCT FROM v.digest OR (i.offered AND (NOT v.listed OR i.tenant <> v.tenant))
            GROUP BY item_id
        ) AS c
        LEFT JOIN _model_.rejects AS r USING (item_id, digest)
        ORDER BY c.item_id
    $query$, item ->> 'id', item ->> 'key', item ->> 'tenant', item ->> 'eligible', item ->> 'unexpired', hashable, items)
    USING among;
END
$$;

-- The users whose history differs from its snapshot, and those who are stale: their shortlist is missing, or was ranked
-- for another history or other options. Sorting takes half the time of a hash table with a row for each user.
CREATE OR REPLACE FUNCTION _model_.changed_users() RETURNS TABLE (user_id _user_key_, is_stale boolean)
LANGUAGE plpgsql STABLE SET enable_hashagg = off AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    SELECT user_id, bool_or(f.fingerprint IS NOT NULL AND f.fingerprint IS DISTINCT FROM s.fingerprint)
    FROM _model_.fingerprints() AS f
    FULL JOIN _model_.likes AS l USING (user_id, tenant) LEFT JOIN _model_.shortlists AS s USING (user_id, tenant)
    WHERE f.fingerprint IS DISTINCT FROM l.fingerprint OR f.fingerprint IS DISTINCT FROM s.fingerprint
    GROUP BY user_id;
END
$$;

-- The share of the synced items' words and tags that the fit does not know, beyond what any unseen item has.
CREATE OR REPLACE FUNCTION _model_.drift() RETURNS float8
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT greatest(0, s.unknown_terms::float8 / nullif(s.synced_terms, 0) - (e.state -> 'expected_unknown')::float8)
    FROM _model_.state AS s, _model_.encoder AS e;
END;

-- Why a fit is due; NULL if none is.
CREATE OR REPLACE FUNCTION _model_.refit_reason() RETURNS text
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT
        CASE
            WHEN e.fields <> _model_.binding() -> 'fields' THEN 'the fields were altered after the last fit'
            WHEN _model_.blends() AND s.strategy IS NULL THEN 'the strategy is not trained, so content serves'
            WHEN s.synced_terms >= 200 AND _model_.drift() > 0.1
                THEN format(
                    '%s%% of the words and tags synced since the last fit are unknown to it, and count for nothing',
                    round(100.0 * s.unknown_terms / s.synced_terms)
                )
            WHEN s.synced_items > greatest(100, (SELECT sum(t.items) / 3 FROM _model_.tenants AS t))
                THEN format('%s items were added, edited or deleted after the last fit', s.synced_items)
        END
    FROM _model_.state AS s, _model_.encoder AS e;
END;
