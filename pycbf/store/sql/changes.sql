SELECT c.item_id, c.digest, c.kind, c.is_rejected FROM _model_.changes(_model_.written(%s::xid8)) AS c;
