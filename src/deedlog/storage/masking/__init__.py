"""Finding credentials in what is about to be written, and replacing them."""
