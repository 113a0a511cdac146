CALL _model_.refresh(%s::_user_key_[]);
