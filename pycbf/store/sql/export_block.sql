SELECT unnest(_keys_::text[]);
