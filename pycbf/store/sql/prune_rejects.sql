DELETE FROM _model_.rejects WHERE item_id <> ALL(%s::_item_key_[]);
