SELECT i.item_id, date_part('epoch', i.born_at) FROM _model_.items(TRUE, NULL) AS i;
