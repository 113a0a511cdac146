CALL _model_.erase_forgotten(%s);
