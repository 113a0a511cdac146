DELETE FROM _model_.shortlists WHERE user_id = ANY(%s::_user_key_[]);
