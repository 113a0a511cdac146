DELETE FROM _model_.rejects WHERE item_id = ANY(%s::_item_key_[]);
