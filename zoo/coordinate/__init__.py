"""Networks from coordinates to values, (..., in_features) to (..., out_features)."""
