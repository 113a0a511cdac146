SELECT _model_.last_forgetting();
