INSERT INTO _model_.encoder (fields, state, dense_spans) VALUES (%s, %s, %s);
