SELECT _model_.binding() ->> 'tenant_type';
