WITH noted AS (
    UPDATE _model_.state SET strategy = %(strategy)s, rate = %(rate)s, seen_weight = %(seen_weight)s WHERE only_row
)

INSERT INTO _model_.training (options, content_map) VALUES (%(options)s, %(content_map)b);
