-- From an item to its users.

-- The cosine of an item and a mean profile.
CREATE OR REPLACE FUNCTION _model_.affinity(
    sparse _vector_.sparsevec, dense _vector_.vector, mean _vector_.sparsevec, mean_dense _vector_.vector, length float8
) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN _model_.rounded(_model_.dot(sparse, dense, mean, mean_dense) / length);

-- Each item's users, likeliest first. A materialized view takes no policy, so this lists a user only to a role that
-- sees all that their profile was made from. That is checked after the sort, and only as far as the caller reads.
CREATE OR REPLACE VIEW _model_.likeliest_users WITH (security_barrier) AS
SELECT v.item_id, c.user_id
FROM _model_.vectors AS v,
    -- Copies, as a large vector would be fetched again for every profile.
    LATERAL (SELECT v.sparse::text::_vector_.sparsevec AS sparse, v.dense::text::_vector_.vector AS dense LIMIT 1) AS own,
    LATERAL (
        SELECT p.user_id, p.tenant FROM _api_.profiles AS p WHERE p.tenant = v.tenant AND p.length > 1e-4
        ORDER BY _model_.affinity(own.sparse, own.dense, p.profile, p.dense_profile, p.length) DESC, p.user_id ASC
        OFFSET 0
    ) AS c
WHERE _model_.sees_item(v.item_id) AND ((SELECT _model_.sees_all('interactions') AND _model_.sees_all('items')) OR (
    SELECT
        _model_.sees_history(l.user_id, l.tenant, l.fingerprint, l.marks) AND ((SELECT _model_.sees_all('items')) OR NOT EXISTS (
            SELECT 1 FROM unnest(l.item_ids, l.weights) AS w (item_id, weight),
                LATERAL (SELECT x.item_id FROM _model_.vectors AS x WHERE x.item_id = w.item_id LIMIT 1) AS liked
            WHERE w.weight <> 0 AND NOT _model_.sees_item(liked.item_id)
        ))
    FROM _model_.likes AS l WHERE l.user_id = c.user_id AND l.tenant = c.tenant
));

CREATE OR REPLACE VIEW _model_.open_profiles WITH (security_barrier) AS
SELECT p.user_id, p.tenant, p.profile, p.dense_profile, p.length FROM _api_.profiles AS p
WHERE p.length > 1e-4 AND _model_.sees_all('interactions') AND _model_.sees_all('items');

-- The head of that list, by a parallel scan. It is empty for a role from which any row can be hidden.
CREATE OR REPLACE FUNCTION _model_.first_users(item _model_.vectors, depth int) RETURNS SETOF _user_key_
LANGUAGE plpgsql STABLE SET plan_cache_mode = force_custom_plan AS $$
BEGIN
    RETURN QUERY
    SELECT p.user_id FROM _model_.open_profiles AS p WHERE p.tenant = item.tenant
    ORDER BY _model_.affinity(item.sparse, item.dense, p.profile, p.dense_profile, p.length) DESC, p.user_id LIMIT depth;
END
$$;

-- The candidates are the profiles of the last refresh. Whether each has seen the item, and their score, are live.
CREATE OR REPLACE FUNCTION _model_.audience(item_id _item_key_, k bigint) RETURNS TABLE (user_id _user_key_, score float8)
LANGUAGE plpgsql STABLE SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    state _model_.state := _model_.fitted();
    wanted int := k + 5;  -- a few more, as some may have cooled since the refresh
    item _model_.vectors;
    home text;
    head _user_key_[];
    wish _model_.wish;
BEGIN
    SELECT * INTO item FROM _model_.visible(item_id) AS v WHERE v.sparse IS NOT NULL;
    SELECT o.group_key INTO home FROM _model_.offered(item_id, item.tenant) AS o;
    IF NOT FOUND OR item.slot IS NULL THEN
        RETURN;
    END IF;
    -- Those who have seen the item come first, so the head has room for them.
    head := ARRAY(SELECT _model_.first_users(item, wanted + 200 + coalesce((
        SELECT p.likers FROM _model_.popularity AS p WHERE p.item_id = item.item_id
    ), 0)));
    FOR user_id IN
        SELECT unnest(head)
        UNION ALL
        (SELECT c.user_id FROM _model_.likeliest_users AS c WHERE c.item_id = item.item_id OFFSET cardinality(head))
    LOOP
        CONTINUE WHEN EXISTS (
            SELECT FROM _model_.interactions(FALSE, audience.user_id, item.tenant) AS e
            WHERE e.hides AND (e.item_id = item.item_id OR (
                home IS NOT NULL AND EXISTS (SELECT FROM _model_.items(FALSE, e.item_id) AS i WHERE i.group_key = home)
            ))
        );
        wish := _model_.for_user(user_id, item.tenant, state);
        score := _model_.score(wish.profile, item);
        CONTINUE WHEN score IS NULL;
        RETURN NEXT;
        wanted := wanted - 1;
        EXIT WHEN wanted = 0;
    END LOOP;
END
$$;

CREATE OR REPLACE FUNCTION _api_.audience(item_id _item_key_, k bigint DEFAULT 10)
RETURNS TABLE (rank int, user_id _user_key_, score float8)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT (row_number() OVER (ORDER BY a.score DESC, a.user_id ASC))::int AS rank, a.user_id, a.score
    FROM _model_.audience(audience.item_id, k) AS a ORDER BY rank LIMIT _model_.bounded('k', k, 1000000);
END;

COMMENT ON FUNCTION _api_.audience IS
'The users who would like an item most and have not seen it. Users who are new since the last refresh are not among them.';
