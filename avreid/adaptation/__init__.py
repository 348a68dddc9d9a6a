"""Rho, fusion and the methods in plain torch, and the loop that drives any of them."""
