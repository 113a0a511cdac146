SELECT cbf._text_column((_model_.binding() ->> 'items')::regclass, %s);
