CALL _api_.forget(%s::text::_user_key_);
