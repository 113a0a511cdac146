-- Saves the refresh that follows from weighing every history a second time.
INSERT INTO _model_.likes (user_id, tenant, fingerprint, marks, anchor, item_ids, weights)
SELECT s.user_id, s.tenant, s.fingerprint, s.marks, s.anchor, s.item_ids, s.weights FROM _model_.shortlists AS s;
