SELECT
    CASE WHEN _model_.binding() ->> 'rating_column' IS NOT NULL THEN _model_.scale_threshold() END AS like_threshold,
    date_part('epoch', _model_.period('half_life')) AS half_life,
    date_part('epoch', _model_.period('max_age')) AS max_age;
