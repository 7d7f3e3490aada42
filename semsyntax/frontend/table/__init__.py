"""The parameter table: the written terms and what lavaan adds to them."""
