-- Why an item scores as it does, and what users and items are made of.

CREATE OR REPLACE VIEW _api_.features WITH (security_barrier) AS
SELECT
    f.field,
    f.label AS feature,
    f.document_frequency,
    f.idf,
    f.gini,
    f.entropy,
    f.chi2,
    f.deviation,
    f.feature IS NOT NULL AS kept
FROM _model_.features AS f
WHERE (SELECT _model_.sees_all('items')) OR f.feature IN (
    SELECT e.place - 1 FROM _model_.vectors AS v, _model_.entries(v.sparse) AS e WHERE _model_.sees_item(v.item_id)
);

COMMENT ON VIEW _api_.features IS
'Each word, tag and bin of the last fit: how many items have it, its IDF, four selection scores, and whether it was kept.';

-- One of `holders` has the feature, which proves that the caller may know its name.
CREATE OR REPLACE FUNCTION _model_.named(place int, holders _item_key_[]) RETURNS TABLE (feature text)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT f.field || '=' || f.label AS feature FROM _model_.vocabulary AS f
    WHERE f.feature = place - 1 AND (SELECT _model_.sees_all('items'))
    UNION ALL
    SELECT f.field || '=' || f.label AS feature
    FROM unnest(holders) AS h (item_id),
        LATERAL (
            SELECT t.field, t.label FROM _model_.item_terms AS t WHERE t.item_id = h.item_id AND t.feature = place - 1 LIMIT 1
        ) AS f
    LIMIT 1;
END;

CREATE OR REPLACE FUNCTION _model_.heaviest(p _model_.profile, holders _item_key_[], k bigint)
RETURNS TABLE (feature text, weight float8)
LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH parts AS (
        SELECT e.place, e.value * (p).base_weight AS weight FROM _model_.entries((p).base) AS e
        UNION ALL
        SELECT e.place, e.value * (p).fresh_weight AS weight FROM _model_.entries((p).fresh) AS e
    ),

    heaviest AS (
        SELECT parts.place, _model_.rounded(sum(parts.weight)) AS weight FROM parts
        GROUP BY 1 HAVING abs(sum(parts.weight)) > 1e-6
        ORDER BY 2 DESC, 1 ASC LIMIT _model_.bounded('k', k, 1000000)
    )

    SELECT n.feature, h.weight FROM heaviest AS h, _model_.named(h.place, holders) AS n;
END;

CREATE OR REPLACE FUNCTION _api_.taste(user_id _user_key_, k bigint DEFAULT 10, tenant _tenant_key_ DEFAULT NULL)
RETURNS TABLE (feature text, weight float8)
LANGUAGE plpgsql STABLE ROWS 10 SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    wish _model_.wish := _model_.for_user(user_id, _model_.tenant(tenant::text), _model_.fitted());
BEGIN
    RETURN QUERY SELECT * FROM _model_.heaviest(wish.profile, wish.item_ids, k);
END
$$;

COMMENT ON FUNCTION _api_.taste IS 'The words and tags that weigh most in a user''s profile, as field=feature.';

-- The item's stored row, if the item still exists and the caller may see it.
CREATE OR REPLACE FUNCTION _model_.visible(item_id _item_key_) RETURNS SETOF _model_.vectors
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT v.* FROM _model_.vectors AS v
    WHERE v.item_id = visible.item_id AND EXISTS (SELECT 1 FROM _model_.items(FALSE, visible.item_id));
END;

CREATE OR REPLACE FUNCTION _api_.item_features(item_id _item_key_, k bigint DEFAULT 10)
RETURNS TABLE (feature text, weight float8)
LANGUAGE plpgsql STABLE ROWS 10 SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    alone _model_.profile;
BEGIN
    PERFORM _model_.fitted();
    SELECT v.sparse, v.dense, 1 INTO alone FROM _model_.visible(item_id) AS v;
    RETURN QUERY SELECT * FROM _model_.heaviest(alone, ARRAY[item_id], k);
END
$$;

COMMENT ON FUNCTION _api_.item_features IS 'The words and tags that weigh most in an item''s vector, as field=feature.';

-- Each feature's share of the cosine. A dense field has no features to name, so it is one row.
CREATE OR REPLACE FUNCTION _model_.feature_shares(p _model_.profile, v _model_.vectors)
RETURNS TABLE (reason text, contribution float8)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT n.feature, own.value * _model_.cosine(p, alone.sparse, NULL) AS contribution
    FROM _model_.entries((v).sparse) AS own, _model_.named(own.place, ARRAY[(v).item_id]) AS n,
        LATERAL (SELECT _model_.alone(own.place) AS sparse LIMIT 1) AS alone
    UNION ALL
    SELECT
        d.key,
        (p).base_weight * coalesce(_vector_.inner_product(part.own, _vector_.subvector((p).base_dense, s.first, s.width)), 0)
        + coalesce((p).fresh_weight * _vector_.inner_product(part.own, _vector_.subvector((p).fresh_dense, s.first, s.width)), 0)
    FROM _model_.encoder AS c, jsonb_each(c.dense_spans) AS d,
        LATERAL (SELECT (d.value -> 0)::int + 1 AS first, (d.value -> 1)::int - (d.value -> 0)::int AS width) AS s,
        LATERAL (SELECT _vector_.subvector((v).dense, s.first, s.width) AS own) AS part
    WHERE s.width > 0 AND (v).dense IS NOT NULL;
END;

CREATE OR REPLACE FUNCTION _api_.explain(user_id _user_key_, item_id _item_key_, strategy text DEFAULT NULL)
RETURNS TABLE (kind text, reason text, contribution float8)
LANGUAGE plpgsql STABLE ROWS 50 SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    state _model_.state := _model_.fitted();
    serving text := _model_.strategy(strategy, state);
    home text := (SELECT i.tenant FROM _model_.items(FALSE, explain.item_id) AS i LIMIT 1);
    item _model_.vectors;
    wish _model_.wish;
    profile _model_.profile;
    content_weight float8 := 1;
BEGIN
    IF home IS NULL THEN
        RETURN;
    END IF;
    SELECT * INTO item FROM _model_.visible(item_id);
    wish := _model_.for_user(user_id, home, state, serving);
    profile := wish.profile;
    IF _model_.score(profile, item) IS NULL THEN
        RETURN QUERY SELECT 'signal', 'popular', _model_.share(
            (SELECT p.likers FROM _model_.popularity AS p WHERE p.item_id = explain.item_id), _model_.most_likers(home)
        );
        RETURN;
    ELSIF _model_.is_blended(profile) THEN
        content_weight := _model_.signal_weight(profile.blend, item, 1);
        RETURN QUERY
        SELECT 'signal', s.name, sum(_model_.signal(profile, item, s.n::int))
        FROM unnest('{content, learned, collaborative, collaborative, popular}'::text[]) WITH ORDINALITY AS s (name, n)
        WHERE _model_.signal_weight(profile.blend, item, s.n::int) <> 0 GROUP BY s.name ORDER BY 3 DESC, 2;
    ELSE
        RETURN QUERY SELECT 'signal', 'content', _model_.score(profile, item);
    END IF;

    RETURN QUERY
    SELECT 'feature', s.reason, content_weight * s.contribution FROM _model_.feature_shares(profile, item) AS s
    WHERE abs(s.contribution) > 1e-9 AND content_weight <> 0 ORDER BY 3 DESC, 2;
    RETURN QUERY
    SELECT 'item', s.item_id::text, s.share FROM (
        SELECT
            w.item_id,
            content_weight * w.weight * (wish.leads).per_weight * _model_.dot(v.sparse, v.dense, item.sparse, item.dense) AS share
        FROM unnest(wish.item_ids, wish.weights) AS w (item_id, weight),
            LATERAL (SELECT * FROM _model_.vectors AS v WHERE v.item_id = w.item_id LIMIT 1) AS v
        WHERE w.weight <> 0 OFFSET 0
    ) AS s
    WHERE s.share <> 0 ORDER BY s.share DESC, s.item_id;
END
$$;

COMMENT ON FUNCTION _api_.explain IS
'Why a user would like an item. Signal rows add up to its score; feature rows, and item rows, to the content signal.';
