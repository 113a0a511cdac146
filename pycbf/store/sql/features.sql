SELECT f.feature, f.field, f.term, f.weight FROM _model_.features AS f;
