INSERT INTO _model_.state (last_slot, linked_slot, effort, like_threshold, fitted_at)
VALUES (%(last_slot)s, %(last_slot)s, 0, %(like_threshold)s, clock_timestamp());
