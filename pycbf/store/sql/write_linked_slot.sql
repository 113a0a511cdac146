UPDATE _model_.state SET linked_slot = %s WHERE only_row;
