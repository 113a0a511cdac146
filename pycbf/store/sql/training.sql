SELECT t.options, t.content_map, s.rate FROM _model_.training AS t, _model_.state AS s;
