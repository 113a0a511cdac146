SELECT _model_.trial_walk(%s::_item_key_[], %s, %s, %s);
