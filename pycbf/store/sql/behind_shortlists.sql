SELECT
    s.user_id, s.tenant, s.fingerprint, s.last_slot, s.summed, s.item_ids, s.weights,
    array_send(s.slots) AS slots, array_send(s.scores) AS scores, s.learned, s.learned_dense
FROM _model_.shortlists AS s
WHERE s.last_slot < %s AND s.user_id <> ALL(%s::_user_key_[]);
