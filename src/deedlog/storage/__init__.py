"""All SQL and all drivers for deedlog's own data. The rest of the code sees only the ports."""
