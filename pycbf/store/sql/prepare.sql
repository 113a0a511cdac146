CALL _model_.prepare();
