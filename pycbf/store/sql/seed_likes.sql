-- For some users, or for all if NULL. It saves the refresh that follows from weighing their histories a second time.
INSERT INTO _model_.likes (user_id, tenant, fingerprint, marks, anchor, item_ids, weights)
SELECT s.user_id, s.tenant, s.fingerprint, s.marks, s.anchor, s.item_ids, s.weights
FROM _model_.shortlists AS s, (SELECT %s::_user_key_[] AS user_ids) AS given
WHERE given.user_ids IS NULL OR s.user_id = ANY(given.user_ids)
ON CONFLICT (user_id, tenant) DO UPDATE SET
    fingerprint = excluded.fingerprint, marks = excluded.marks, anchor = excluded.anchor,
    item_ids = excluded.item_ids, weights = excluded.weights;
