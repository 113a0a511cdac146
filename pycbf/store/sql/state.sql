SELECT s.last_slot, s.like_threshold, s.fitted_at, s.linked_slot FROM _model_.fitted() AS s;
