SELECT min(s.last_slot) FROM _model_.shortlists AS s, _model_.state AS t WHERE s.last_slot < t.last_slot;
