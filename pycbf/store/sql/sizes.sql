SELECT _model_.neighbours_size(), _model_.shortlist_size();
