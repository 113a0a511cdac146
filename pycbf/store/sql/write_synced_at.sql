UPDATE _model_.state SET synced_at = clock_timestamp() WHERE only_row;
