ANALYZE _model_.state, _model_.features, _model_.vectors, _model_.neighbours, _model_.tenants, _model_.shortlists,
_model_.likes, _model_.blends;
