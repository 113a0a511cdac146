-- The ranked lists that applications call for. Plans are generic from the first call, as planning would cost more
-- than running them, and so would JIT.

CREATE OR REPLACE FUNCTION _api_.recommend(
    user_id _user_key_,
    k bigint DEFAULT 10,
    filter jsonb DEFAULT NULL,
    among _item_key_[] DEFAULT NULL,
    exclude _item_key_[] DEFAULT NULL,
    boost jsonb DEFAULT NULL,
    diversity float8 DEFAULT 0,
    max_per jsonb DEFAULT NULL,
    skip bigint DEFAULT 0,
    include_seen boolean DEFAULT FALSE,
    strategy text DEFAULT NULL,
    exact boolean DEFAULT FALSE,
    tenant _tenant_key_ DEFAULT NULL
) RETURNS SETOF _api_.recommendation
LANGUAGE plpgsql STABLE ROWS 10 SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    state _model_.state;
    scope text := _model_.tenant(tenant::text);
    wish _model_.wish;
BEGIN
    IF num_nonnulls(filter, among, exclude, boost, max_per, strategy, _model_.option('group_column')) = 0
        AND k > 0 AND diversity = 0 AND skip = 0 AND NOT include_seen AND NOT exact
    THEN
        RETURN QUERY
        SELECT p.* FROM _model_.shortlists AS s, _model_.first_page(s.slots, s.scores, s.source, scope, k) AS p
        WHERE s.user_id = recommend.user_id AND s.tenant = scope
            AND s.strategy = coalesce(_model_.option('strategy') #>> '{}', 'content')
            AND s.last_slot = (SELECT t.last_slot FROM _model_.state AS t)
            AND s.fingerprint = (SELECT sum(e.mark) FROM _model_.interactions(FALSE, recommend.user_id, scope) AS e);
        IF NOT FOUND THEN
            IF NOT EXISTS (SELECT FROM _model_.interactions(FALSE, recommend.user_id, scope)) THEN
                RETURN QUERY SELECT * FROM _model_.popular_page(scope, k);
            END IF;
        END IF;
        IF FOUND THEN
            RETURN;
        END IF;
    END IF;

    state := _model_.fitted();
    wish := _model_.for_user(user_id, scope, state, _model_.strategy(strategy, state), include_seen IS TRUE);
    RETURN QUERY SELECT * FROM _model_.ranked(wish, _model_.compiled(
        k, filter, among, wish.seen || exclude, boost, diversity, max_per, skip, exact, scope
    ), state);
END
$$;

COMMENT ON FUNCTION _api_.recommend IS
'A user''s best unseen items, from their history as it is now. A user with nothing to go on gets popular items.';

CREATE OR REPLACE FUNCTION _api_.similar_items(
    item_id _item_key_,
    k bigint DEFAULT 10,
    filter jsonb DEFAULT NULL,
    among _item_key_[] DEFAULT NULL,
    exclude _item_key_[] DEFAULT NULL,
    boost jsonb DEFAULT NULL,
    diversity float8 DEFAULT 0,
    max_per jsonb DEFAULT NULL,
    skip bigint DEFAULT 0,
    include_seen boolean DEFAULT FALSE,
    strategy text DEFAULT NULL,
    exact boolean DEFAULT FALSE,
    tenant _tenant_key_ DEFAULT NULL
) RETURNS SETOF _api_.recommendation
LANGUAGE plpgsql STABLE ROWS 10 SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    state _model_.state;
    home text;
    scope text;
    wish _model_.wish;
BEGIN
    IF num_nonnulls(filter, among, exclude, boost, max_per, strategy, tenant, _model_.option('group_column')) = 0
        AND k > 0 AND diversity = 0 AND skip = 0 AND NOT exact
    THEN
        RETURN QUERY
        SELECT p.*
        FROM (SELECT * FROM _model_.items(FALSE, similar_items.item_id) LIMIT 1) AS i, _model_.vectors AS v,
            _model_.neighbours AS n, _model_.first_page(n.slots, n.scores, 'content', i.tenant, k) AS p
        WHERE v.item_id = similar_items.item_id AND n.slot = v.slot AND NOT n.blended
            AND (SELECT t.linked_slot = t.last_slot FROM _model_.state AS t);
        IF FOUND THEN
            RETURN;
        END IF;
    END IF;

    state := _model_.fitted();
    SELECT i.tenant INTO home FROM _model_.items(FALSE, similar_items.item_id) AS i;
    IF home IS NULL AND tenant IS NULL AND _model_.option('tenant_column') IS NOT NULL THEN
        RETURN;  -- there is no telling whose popular items to give
    END IF;
    scope := CASE WHEN tenant IS NULL AND home IS NOT NULL THEN home ELSE _model_.tenant(tenant::text) END;
    wish := _model_.for_item(CASE WHEN home = scope THEN item_id END, state);
    IF strategy <> 'content' THEN
        wish := _model_.blended(wish, _model_.strategy(strategy, state), state);
    END IF;
    RETURN QUERY SELECT * FROM _model_.ranked(wish, _model_.compiled(
        k, filter, among, item_id || exclude, boost, diversity, max_per, skip, exact, scope
    ), state);
END
$$;

COMMENT ON FUNCTION _api_.similar_items IS
'The other items most like one item, by content unless a strategy is named. An unknown or empty item gets popular items.';

CREATE OR REPLACE FUNCTION _api_.recommend_for(
    liked _item_key_[] DEFAULT NULL,
    disliked _item_key_[] DEFAULT NULL,
    features text[] DEFAULT NULL,
    k bigint DEFAULT 10,
    filter jsonb DEFAULT NULL,
    among _item_key_[] DEFAULT NULL,
    exclude _item_key_[] DEFAULT NULL,
    boost jsonb DEFAULT NULL,
    diversity float8 DEFAULT 0,
    max_per jsonb DEFAULT NULL,
    skip bigint DEFAULT 0,
    include_seen boolean DEFAULT FALSE,
    strategy text DEFAULT NULL,
    exact boolean DEFAULT FALSE,
    tenant _tenant_key_ DEFAULT NULL
) RETURNS SETOF _api_.recommendation
LANGUAGE plpgsql STABLE ROWS 10 SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    state _model_.state := _model_.fitted();
    scope text := _model_.tenant(tenant::text);
    given record;
    wish _model_.wish;
BEGIN
    PERFORM _model_.bounded('the number of liked, disliked and features', coalesce(cardinality(liked || disliked), 0)
        + coalesce(cardinality(features), 0), 100000);
    SELECT array_agg(g.item_id) AS item_ids, array_agg(g.weight) AS weights INTO given
    FROM (
        SELECT e.item_id, sum(e.weight)
        FROM (SELECT unnest(liked), 1::float8 UNION SELECT unnest(disliked), -_model_.dislike_weight()) AS e (item_id, weight)
        GROUP BY e.item_id
    ) AS g (item_id, weight), LATERAL (SELECT * FROM _model_.items(FALSE, g.item_id) LIMIT 1) AS i
    WHERE i.tenant = scope;

    wish := _model_.for_items(given.item_ids, given.weights, state, features);
    -- Only content knows what to make of features.
    strategy := _model_.strategy(coalesce(strategy, CASE WHEN cardinality(features) > 0 THEN 'content' END), state);
    IF strategy <> 'content' THEN
        wish := _model_.blended(wish, strategy, state);
    END IF;
    RETURN QUERY SELECT * FROM _model_.ranked(wish, _model_.compiled(
        k, filter, among, CASE WHEN include_seen THEN exclude ELSE liked || disliked || exclude END,
        boost, diversity, max_per, skip, exact, scope
    ), state);
END
$$;

COMMENT ON FUNCTION _api_.recommend_for IS
'Items for a visitor without a history: from liked and disliked items, and interests such as {genres=Comedy}.';
