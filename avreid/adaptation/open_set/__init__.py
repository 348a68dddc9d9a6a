"""Open-set identification: telling enrolled people from strangers."""
