SELECT
    s.user_id, s.tenant, s.fingerprint, s.anchor, array_send(s.marks) AS marks, array_send(s.item_ids) AS packed_ids,
    array_send(s.weights) AS weights, s.item_ids, s.hides, array_send(s.ratings) AS ratings, array_send(s.times) AS times
FROM _model_.snapshots(%s::_user_key_[], %s::float8, %s) AS s
ORDER BY s.user_id, s.tenant;
