UPDATE _model_.state SET effort = %s, blend_effort = %s WHERE only_row;
