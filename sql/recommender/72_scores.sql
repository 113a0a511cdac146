-- Every item's exact score, for the caller's own query.

CREATE OR REPLACE FUNCTION _model_.profile_of(user_id _user_key_, tenant text) RETURNS _model_.profile
LANGUAGE plpgsql STABLE PARALLEL RESTRICTED SET jit = off SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (_model_.for_user(user_id, _model_.tenant(tenant), _model_.fitted())).profile;
END
$$;

-- A WITH clause here would keep the caller's joins from narrowing the scan.
CREATE OR REPLACE FUNCTION _api_.scores(user_id _user_key_, tenant _tenant_key_ DEFAULT NULL)
RETURNS TABLE (item_id _item_key_, score float8, distance float8)
LANGUAGE sql STABLE PARALLEL RESTRICTED
BEGIN ATOMIC
    SELECT v.item_id, _model_.score(p.profile, v) AS score, _model_.rounded(1 - _model_.score(p.profile, v)) AS distance
    FROM (SELECT _model_.profile_of(scores.user_id, scores.tenant::text) AS profile LIMIT 1) AS p,
        _model_.vectors AS v, _model_.offered(v.item_id, _model_.tenant(scores.tenant::text)) AS o
    WHERE
        (p.profile).base IS NOT NULL AND v.sparse IS NOT NULL
        AND NOT EXISTS (
            SELECT 1 FROM _model_.interactions(FALSE, scores.user_id, scores.tenant::text) AS e
            WHERE e.hides AND e.item_id = v.item_id
        )
        AND (_model_.option('group_column') IS NULL OR o.group_key IS NULL OR o.group_key NOT IN (
            SELECT i.group_key
            FROM _model_.interactions(FALSE, scores.user_id, scores.tenant::text) AS e, _model_.items(FALSE, e.item_id) AS i
            WHERE e.hides AND i.group_key IS NOT NULL
        ));
END;

COMMENT ON FUNCTION _api_.scores IS
'The exact cosine of every unseen item to a user''s profile, for your own JOIN, WHERE and ORDER BY distance.';
