"""World models, one folder for each family, and what is written once for all of them."""
