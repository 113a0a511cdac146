CALL _model_.record_run(%s, %s, %s, %s);
