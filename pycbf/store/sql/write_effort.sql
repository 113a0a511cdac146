UPDATE _model_.state SET effort = %s WHERE only_row;
