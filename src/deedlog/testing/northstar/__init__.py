"""The Northstar Desk scenario, which `deedlog drill` runs. The desk, its customer and its billing are made up."""
