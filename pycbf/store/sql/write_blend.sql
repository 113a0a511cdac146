INSERT INTO _model_.blends (strategy, min_likes, source, new, known, power) VALUES (%s, %s, %s, %s, %s, %s);
