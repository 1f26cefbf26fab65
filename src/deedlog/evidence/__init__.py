"""For auditors: signed heads, and bundles of events that verify without the store."""
