SELECT s.last_slot, s.like_threshold, s.fitted_at FROM _model_.fitted() AS s;
