SELECT
    (b.blend).learned, (b.blend).learned_dense, coalesce((b.blend).learned_weight, 0) AS learned_weight,
    (b.blend).step, (b.blend).step_dense, coalesce((b.blend).step_weight, 0) AS step_weight
FROM unnest(%s::_user_key_[], %s::text[]) WITH ORDINALITY AS u (user_id, tenant, n), _model_.state AS s,
    LATERAL (SELECT ((_model_.for_user(u.user_id, u.tenant, s, 'learned')).profile).blend LIMIT 1) AS b
ORDER BY u.n;
